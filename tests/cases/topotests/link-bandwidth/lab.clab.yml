name: link-bandwidth
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    r1:
      binds: [r1.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r2:
      binds: [r2.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r3:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r4:
      binds: [r4.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r5:
      binds: [r5.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r6:
      binds: [r6.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r7:
      binds: [r7.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r8:
      binds: [r8.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r9:
      binds: [r9.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    r10:
      binds: [r10.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [r1:eth1, r2:eth1]
    - endpoints: [r1:eth2, r3:eth1]
    - endpoints: [r2:eth2, r4:eth1]
    - endpoints: [r2:eth3, r5:eth1]
    - endpoints: [r3:eth2, r6:eth1]
    - endpoints: [r4:eth2, r7:eth1]
    - endpoints: [r4:eth3, r8:eth1]
    - endpoints: [r5:eth2, r9:eth1]
    - endpoints: [r6:eth2, r10:eth1]
