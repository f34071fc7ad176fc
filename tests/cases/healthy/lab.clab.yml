name: healthy
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    leaf1:
      binds:
      - leaf1/frr.conf:/etc/frr/frr.conf
      - leaf1/daemons:/etc/frr/daemons
    spine1:
      binds:
      - spine1/frr.conf:/etc/frr/frr.conf
      - spine1/daemons:/etc/frr/daemons
    spine2:
      binds:
      - spine2/frr.conf:/etc/frr/frr.conf
      - spine2/daemons:/etc/frr/daemons
    leaf2:
      binds:
      - leaf2/frr.conf:/etc/frr/frr.conf
      - leaf2/daemons:/etc/frr/daemons
    h1:
      image: alpine:3
      exec:
      - ip addr add 10.1.0.10/24 dev eth1
      - ip addr add fd00:1::10/64 dev eth1
      - ip route replace default via 10.1.0.1
      - ip -6 route replace default via fd00:1::1
    h2:
      image: alpine:3
      exec:
      - ip addr add 10.2.0.10/24 dev eth1
      - ip addr add fd00:2::10/64 dev eth1
      - ip route replace default via 10.2.0.1
      - ip -6 route replace default via fd00:2::1
  links:
  - endpoints:
    - leaf1:eth1
    - spine1:eth1
  - endpoints:
    - leaf1:eth2
    - spine2:eth1
  - endpoints:
    - leaf2:eth1
    - spine1:eth2
  - endpoints:
    - leaf2:eth2
    - spine2:eth2
  - endpoints:
    - leaf1:eth3
    - h1:eth1
  - endpoints:
    - leaf2:eth3
    - h2:eth1
