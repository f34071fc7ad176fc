# RFC 7938: dual-stack eBGP on unnumbered links, with BFD and a server in each rack.
name: unnumbered

topology:
  defaults:
    kind: linux
    image: quay.io/frrouting/frr:8.4.4
  nodes:
    spine1:
      binds:
        - spine1/daemons:/etc/frr/daemons
        - spine1/frr.conf:/etc/frr/frr.conf
    spine2:
      binds:
        - spine2/daemons:/etc/frr/daemons
        - spine2/frr.conf:/etc/frr/frr.conf
    leaf1:
      binds:
        - leaf1/daemons:/etc/frr/daemons
        - leaf1/frr.conf:/etc/frr/frr.conf
      exec:
        - ip link set eth3 mtu 9000
    leaf2:
      binds:
        - leaf2/daemons:/etc/frr/daemons
        - leaf2/frr.conf:/etc/frr/frr.conf
      exec:
        - ip link set eth3 mtu 9000
    leaf3:
      binds:
        - leaf3/daemons:/etc/frr/daemons
        - leaf3/frr.conf:/etc/frr/frr.conf
      exec:
        - ip link set eth3 mtu 9000
    server1:
      image: nicolaka/netshoot
      exec:
        - ip link set eth1 mtu 9000
        - ip addr add 10.1.1.10/24 dev eth1
        - ip -6 addr add 2001:db8:1:1::10/64 dev eth1
        - ip route add 10.0.0.0/8 via 10.1.1.1
        - ip -6 route add 2001:db8::/32 via 2001:db8:1:1::1
    server2:
      image: nicolaka/netshoot
      exec:
        - ip link set eth1 mtu 9000
        - ip addr add 10.1.2.10/24 dev eth1
        - ip -6 addr add 2001:db8:1:2::10/64 dev eth1
        - ip route add 10.0.0.0/8 via 10.1.2.1
        - ip -6 route add 2001:db8::/32 via 2001:db8:1:2::1
    server3:
      image: nicolaka/netshoot
      exec:
        - ip link set eth1 mtu 9000
        - ip addr add 10.1.3.10/24 dev eth1
        - ip -6 addr add 2001:db8:1:3::10/64 dev eth1
        - ip route add 10.0.0.0/8 via 10.1.3.1
        - ip -6 route add 2001:db8::/32 via 2001:db8:1:3::1
  links:
    - endpoints: ["leaf1:eth1", "spine1:eth1"]
    - endpoints: ["leaf1:eth2", "spine2:eth1"]
    - endpoints: ["leaf2:eth1", "spine1:eth2"]
    - endpoints: ["leaf2:eth2", "spine2:eth2"]
    - endpoints: ["leaf3:eth1", "spine1:eth3"]
    - endpoints: ["leaf3:eth2", "spine2:eth3"]
    - endpoints: ["server1:eth1", "leaf1:eth3"]
    - endpoints: ["server2:eth1", "leaf2:eth3"]
    - endpoints: ["server3:eth1", "leaf3:eth3"]
