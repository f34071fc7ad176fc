name: hosts
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    edge:
      binds: [edge.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    strict:
      binds: [strict.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
      exec:
        - sysctl -w net.ipv4.conf.eth1.rp_filter=1
    h1:
      image: alpine:3
      exec:
        - ip addr add 10.1.0.10/24 dev eth1
        - sh -c 'ip route del default && ip route add default via 10.1.0.1'
        - ip addr add fd00:1::10/64 dev eth1
        - ip route add default via fd00:1::1
    h2:
      image: alpine:3
      exec:
        - ip addr add 10.2.0.10/24 dev eth1
        - ip route add default via 10.2.0.1
        - ip addr add fd00:2::10/64 dev eth1
        - ip route add default via fd00:2::1
    managed:
      image: alpine:3
      exec:
        # The first five lines stand in for containerlab's management network.
        - ip link add eth0 type veth peer name mgmt
        - ip link set mgmt up
        - ip link set eth0 up
        - ip addr add 172.20.20.2/24 dev eth0
        - ip route add default via 172.20.20.1
        - ip addr add 10.3.0.10/24 dev eth1
        - ip route add default via 10.3.0.1
    mistyped:
      image: alpine:3
      exec:
        - ip addr add 10.4.0.10/24 dev eht1
        - ip route add default via 10.4.0.1
    beyond:
      image: alpine:3
      exec:
        - ip addr add 10.5.0.10/24 dev eth1
        - ip route change default via 10.5.0.1
  links:
    - endpoints: [edge:eth1, h1:eth1]
    - endpoints: [edge:eth2, h2:eth1]
    - endpoints: [edge:eth3, managed:eth1]
    - endpoints: [edge:eth4, mistyped:eth1]
    - endpoints: [edge:eth5, strict:eth1]
    - endpoints: [edge:eth6, strict:eth2]
    - endpoints: [strict:eth3, beyond:eth1]
