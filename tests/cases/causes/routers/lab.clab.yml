name: routers
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  nodes:
    hub:
      binds: [hub.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    healthy:
      binds: [healthy.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    bgpd-off:
      binds: [bgpd-off.conf:/etc/frr/frr.conf, daemons-without-bgpd:/etc/frr/daemons]
    ipv6-off:
      binds: [ipv6-off.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
      exec:
        - sysctl -w net.ipv6.conf.eth1.disable_ipv6=1
    no-policy:
      binds: [no-policy.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    undefined-map:
      binds: [undefined-map.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    undefined-list:
      binds: [undefined-list.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    wrong-as:
      binds: [wrong-as.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    no-router-id:
      binds: [no-router-id.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    one-family:
      binds: [one-family.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    same-as:
      binds: [same-as.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
    not-loaded:
      binds: [not-loaded.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
      exec:
        # What is left when a start-up script loads the config before bgpd listens.
        - vtysh -c configure -c "no router bgp"
    shown-bandwidth:
      binds: [shown-bandwidth.conf:/etc/frr/frr.conf, daemons:/etc/frr/daemons]
  links:
    - endpoints: [hub:eth1, healthy:eth1]
    - endpoints: [hub:eth2, bgpd-off:eth1]
    - endpoints: [hub:eth3, ipv6-off:eth1]
    - endpoints: [hub:eth4, no-policy:eth1]
    - endpoints: [hub:eth5, undefined-map:eth1]
    - endpoints: [hub:eth6, undefined-list:eth1]
    - endpoints: [hub:eth7, wrong-as:eth1]
    - endpoints: [hub:eth8, no-router-id:eth1]
    - endpoints: [hub:eth9, one-family:eth1]
    - endpoints: [hub:eth10, same-as:eth1]
    - endpoints: [hub:eth11, not-loaded:eth1]
    - endpoints: [hub:eth12, shown-bandwidth:eth1]
    - endpoints: [hub:eth13, shown-bandwidth:eth2]
