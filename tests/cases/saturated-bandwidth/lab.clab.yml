name: saturated-bandwidth
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    a1:
      binds:
      - a1/frr.conf:/etc/frr/frr.conf
      - a1/daemons:/etc/frr/daemons
    spine1:
      binds:
      - spine1/frr.conf:/etc/frr/frr.conf
      - spine1/daemons:/etc/frr/daemons
    a2:
      binds:
      - a2/frr.conf:/etc/frr/frr.conf
      - a2/daemons:/etc/frr/daemons
    a3:
      binds:
      - a3/frr.conf:/etc/frr/frr.conf
      - a3/daemons:/etc/frr/daemons
    a4:
      binds:
      - a4/frr.conf:/etc/frr/frr.conf
      - a4/daemons:/etc/frr/daemons
    spine2:
      binds:
      - spine2/frr.conf:/etc/frr/frr.conf
      - spine2/daemons:/etc/frr/daemons
    leaf1:
      binds:
      - leaf1/frr.conf:/etc/frr/frr.conf
      - leaf1/daemons:/etc/frr/daemons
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
    - a1:eth1
    - spine1:eth1
  - endpoints:
    - a2:eth1
    - spine1:eth2
  - endpoints:
    - a3:eth1
    - spine1:eth3
  - endpoints:
    - a4:eth1
    - spine1:eth4
  - endpoints:
    - a1:eth2
    - spine2:eth1
  - endpoints:
    - a2:eth2
    - spine2:eth2
  - endpoints:
    - leaf1:eth1
    - spine1:eth5
  - endpoints:
    - leaf1:eth2
    - spine2:eth3
  - endpoints:
    - leaf2:eth1
    - a1:eth3
  - endpoints:
    - leaf2:eth2
    - a2:eth3
  - endpoints:
    - leaf2:eth3
    - a3:eth2
  - endpoints:
    - leaf2:eth4
    - a4:eth2
  - endpoints:
    - leaf1:eth3
    - h1:eth1
  - endpoints:
    - leaf2:eth5
    - h2:eth1
