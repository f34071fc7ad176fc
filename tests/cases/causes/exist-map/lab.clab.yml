name: exist-map
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    bag:
      binds: [bag.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    far:
      binds: [far.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [bag:eth1, far:eth1]
