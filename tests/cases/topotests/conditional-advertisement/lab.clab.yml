name: conditional-advertisement
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    r2:
      binds: [r2.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    plain:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-exist:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-exist-filtered:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-non-exist:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-non-exist-filtered:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map2-exist:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map2-exist-filtered:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map2-non-exist:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map2-non-exist-filtered:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-exist-deleted:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    map1-non-exist-deleted:
      binds: [r3.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [r2:eth1, plain:eth1]
    - endpoints: [r2:eth2, map1-exist:eth1]
    - endpoints: [r2:eth3, map1-exist-filtered:eth1]
    - endpoints: [r2:eth4, map1-non-exist:eth1]
    - endpoints: [r2:eth5, map1-non-exist-filtered:eth1]
    - endpoints: [r2:eth6, map2-exist:eth1]
    - endpoints: [r2:eth7, map2-exist-filtered:eth1]
    - endpoints: [r2:eth8, map2-non-exist:eth1]
    - endpoints: [r2:eth9, map2-non-exist-filtered:eth1]
    - endpoints: [r2:eth10, map1-exist-deleted:eth1]
    - endpoints: [r2:eth11, map1-non-exist-deleted:eth1]
