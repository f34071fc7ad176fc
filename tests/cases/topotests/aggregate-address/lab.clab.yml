name: aggregate-address
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    r1:
      binds: [r1.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r2:
      binds: [r2.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [r1:eth1, r2:eth1]
