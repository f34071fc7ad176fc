name: real-speeds
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    origin:
      binds: [origin.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    lucky:
      binds: [receiver.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    extended:
      binds: [receiver.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [origin:eth1, lucky:eth1]
    - endpoints: [origin:eth2, lucky:eth2]
    - endpoints: [origin:eth3, extended:eth1]
    - endpoints: [origin:eth4, extended:eth2]
