# OSPF carries the loopbacks, and iBGP through two route reflectors the LANs. One LAN is behind a static route.
name: reflectors

topology:
  defaults:
    kind: linux
    image: quay.io/frrouting/frr:8.4.4
  nodes:
    core1:
      binds:
        - core1/daemons:/etc/frr/daemons
        - core1/frr.conf:/etc/frr/frr.conf
    core2:
      binds:
        - core2/daemons:/etc/frr/daemons
        - core2/frr.conf:/etc/frr/frr.conf
    edge1:
      binds:
        - edge1/daemons:/etc/frr/daemons
        - edge1/frr.conf:/etc/frr/frr.conf
    edge2:
      binds:
        - edge2/daemons:/etc/frr/daemons
        - edge2/frr.conf:/etc/frr/frr.conf
    edge3:
      binds:
        - edge3/daemons:/etc/frr/daemons
        - edge3/frr.conf:/etc/frr/frr.conf
    branch1:
      binds:
        - branch1/daemons:/etc/frr/daemons
        - branch1/frr.conf:/etc/frr/frr.conf
    pc1:
      image: nicolaka/netshoot
      exec:
        - ip addr add 192.168.1.10/24 dev eth1
        - ip route replace default via 192.168.1.1
    pc2:
      image: nicolaka/netshoot
      exec:
        - ip addr add 192.168.2.10/24 dev eth1
        - ip route replace default via 192.168.2.1
    pc3:
      image: nicolaka/netshoot
      exec:
        - ip addr add 192.168.3.10/24 dev eth1
        - ip route replace default via 192.168.3.1
  links:
    - endpoints: ["edge1:eth1", "core1:eth1"]
    - endpoints: ["edge1:eth2", "core2:eth1"]
    - endpoints: ["edge2:eth1", "core1:eth2"]
    - endpoints: ["edge2:eth2", "core2:eth2"]
    - endpoints: ["edge3:eth1", "core1:eth3"]
    - endpoints: ["edge3:eth2", "core2:eth3"]
    - endpoints: ["branch1:eth1", "edge1:eth3"]
    - endpoints: ["pc1:eth1", "branch1:eth2"]
    - endpoints: ["pc2:eth1", "edge2:eth3"]
    - endpoints: ["pc3:eth1", "edge3:eth3"]
