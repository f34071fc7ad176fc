name: conditional-aggregate
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    pod1:
      binds:
      - pod1/frr.conf:/etc/frr/frr.conf
      - pod1/daemons:/etc/frr/daemons
    spine1:
      binds:
      - spine1/frr.conf:/etc/frr/frr.conf
      - spine1/daemons:/etc/frr/daemons
    spine2:
      binds:
      - spine2/frr.conf:/etc/frr/frr.conf
      - spine2/daemons:/etc/frr/daemons
    pod2:
      binds:
      - pod2/frr.conf:/etc/frr/frr.conf
      - pod2/daemons:/etc/frr/daemons
    remote:
      binds:
      - remote/frr.conf:/etc/frr/frr.conf
      - remote/daemons:/etc/frr/daemons
    h2:
      image: alpine:3
      exec:
      - ip addr add 10.2.0.10/24 dev eth1
      - ip addr add fd00:2::10/64 dev eth1
      - ip route replace default via 10.2.0.1
      - ip -6 route replace default via fd00:2::1
    h3:
      image: alpine:3
      exec:
      - ip addr add 10.3.0.10/24 dev eth1
      - ip addr add fd00:3::10/64 dev eth1
      - ip route replace default via 10.3.0.1
      - ip -6 route replace default via fd00:3::1
    h9:
      image: alpine:3
      exec:
      - ip addr add 10.9.0.10/24 dev eth1
      - ip addr add fd00:9::10/64 dev eth1
      - ip route replace default via 10.9.0.1
      - ip -6 route replace default via fd00:9::1
  links:
  - endpoints:
    - pod1:eth1
    - spine1:eth1
  - endpoints:
    - pod1:eth2
    - spine2:eth1
  - endpoints:
    - pod2:eth1
    - spine1:eth2
  - endpoints:
    - pod2:eth2
    - spine2:eth2
  - endpoints:
    - remote:eth1
    - spine1:eth3
  - endpoints:
    - remote:eth2
    - spine2:eth3
  - endpoints:
    - pod1:eth3
    - h2:eth1
  - endpoints:
    - pod2:eth3
    - h3:eth1
  - endpoints:
    - remote:eth3
    - h9:eth1
