version: 1
name: conditional-advertisement
description: >-
  The results that FRR's topotest bgp_conditional_advertisement asserts. There, r2 is reconfigured for each case.
  Here each case has a neighbour of its own, named after it, so that one scan serves them all.
topology: lab.clab.yml
injectors:
  r1:
    attach: [r2]
    asn: 1
    announce:
      - &d {prefix: 0.0.0.0/0, communities: [65013:200], reachable: false}
      - {prefix: 192.0.2.1/32, communities: [64952:3008], reachable: false}
      - {prefix: 192.0.2.5/32, reachable: false}
      - {prefix: 10.139.224.0/20, communities: [64671:501], reachable: false}
waivers:
  - code: nothing-to-check
    reason: The topotest asserts routes, and sends no traffic.
  - code: undefined-policy
    nodes: [r2]
    line: neighbor * advertise-map ADV-MAP-1 *exist-map DELETED
    reason: Two cases are about a condition map that was deleted.
expect:
  - advertised: {from: r2, to: map1-exist-filtered, prefix: 192.0.2.1/32}
  - not_advertised: {from: r2, to: map1-non-exist, prefix: 192.0.2.1/32}
  - route: {at: map2-exist-filtered, prefix: 203.0.113.1/32, med: 911}
scenarios:
  default-route:
    steps:
      - name: without D
        withdraw: {prefix: 0.0.0.0/0}
        expect:
          - route: {at: map2-non-exist-filtered, prefix: 203.0.113.1/32, med: 911}
      - name: without D and L
        apply: {r2: r2-without-l.conf}
      - name: with D, without L
        announce: *d
