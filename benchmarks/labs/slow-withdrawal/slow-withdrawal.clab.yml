name: slow-withdrawal
topology:
  defaults:
    kind: linux
    image: fabriclab:latest
    binds:
      - daemons:/etc/frr/daemons
      - __clabNodeName__.conf:/etc/frr/frr.conf
  nodes: {remote: {}, bag1: {}, bag2: {}, pod: {}}
  links:
    - endpoints: [remote:eth1, bag1:eth1]
    - endpoints: [remote:eth2, bag2:eth1]
    - endpoints: [bag1:eth2, pod:eth1]
    - endpoints: [bag2:eth2, pod:eth2]
