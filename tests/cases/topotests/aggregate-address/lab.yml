version: 1
name: aggregate-address
description: The results that FRR's topotest bgp_aggregate_address_topo1 asserts.
topology: lab.clab.yml
injectors:
  peer1:
    attach: [r1]
    asn: 65001
    route_map_in: MEDS  # turns each community into the MED that the topotest sends
    announce:
      - {prefix: 10.254.254.1/32, reachable: false}
      - {prefix: 10.254.254.3/32, reachable: false}
      - {prefix: 192.168.0.1/32, communities: [65001:10], reachable: false}
      - {prefix: 192.168.0.2/32, communities: [65001:10], reachable: false}
      - {prefix: 192.168.0.3/32, communities: [65001:10], reachable: false}
      - {prefix: 192.168.1.1/32, communities: [65001:10], reachable: false}
      - {prefix: 192.168.1.2/32, communities: [65001:10], reachable: false}
      - {prefix: 192.168.1.3/32, communities: [65001:20], reachable: false}
      - {prefix: 192.168.2.1/32, reachable: false}
      - {prefix: 192.168.2.2/32, reachable: false}
      - {prefix: 192.168.2.3/32, reachable: false}
waivers:
  - code: nothing-to-check
    reason: The topotest asserts routes, and sends no traffic.
  - code: undefined-policy
    nodes: [r1]
    line: aggregate-address * suppress-map THREE
    reason: One step is about a suppress-map that does not exist yet.
expect:
  - route: {at: r2, prefix: 10.254.254.1/32}
  - route: {at: r2, prefix: 10.254.254.3/32}
  - route: {at: r2, prefix: 192.168.0.0/24, med: 0}
  - route: {at: r2, prefix: 192.168.0.1/32, med: 10}
  - route: {at: r2, prefix: 192.168.0.2/32, med: 10}
  - route: {at: r2, prefix: 192.168.0.3/32, med: 10}
  - route: {at: r2, prefix: 192.168.1.1/32, med: 10}
  - route: {at: r2, prefix: 192.168.1.2/32, med: 10}
  - route: {at: r2, prefix: 192.168.1.3/32, med: 20}
  - no_route: {at: r2, prefix: 192.168.1.0/24}
scenarios:
  suppression:
    steps:
      - name: summary-only
        apply: {r1: r1-summary-only.conf}
        expect:
          - route: {at: r2, prefix: 192.168.0.0/24}
          - route: {at: r2, prefix: 192.168.1.1/32}
          - route: {at: r2, prefix: 192.168.1.2/32}
          - route: {at: r2, prefix: 192.168.1.3/32}
          - no_route: {at: r2, prefix: 192.168.0.1/32}
          - no_route: {at: r2, prefix: 192.168.0.2/32}
          - no_route: {at: r2, prefix: 192.168.0.3/32}
          - no_route: {at: r2, prefix: 192.168.1.0/24}
      - name: suppress the first host
        apply: {r1: r1-suppress-one.conf}
        expect:
          - route: {at: r2, prefix: 192.168.2.0/24}
          - route: {at: r2, prefix: 192.168.2.2/32}
          - route: {at: r2, prefix: 192.168.2.3/32}
          - no_route: {at: r2, prefix: 192.168.2.1/32}
      - name: suppress the second instead
        apply: {r1: r1-suppress-two.conf}
        expect:
          - route: {at: r2, prefix: 192.168.2.0/24}
          - route: {at: r2, prefix: 192.168.2.1/32}
          - route: {at: r2, prefix: 192.168.2.3/32}
          - no_route: {at: r2, prefix: 192.168.2.2/32}
      - name: a suppress-map that is not defined
        apply: {r1: r1-suppress-undefined.conf}
        expect:
          - route: {at: r2, prefix: 192.168.2.0/24}
          - route: {at: r2, prefix: 192.168.2.1/32}
          - route: {at: r2, prefix: 192.168.2.2/32}
          - route: {at: r2, prefix: 192.168.2.3/32}
      - name: define it
        apply: {r1: r1-suppress-three.conf}
        expect:
          - route: {at: r2, prefix: 192.168.2.0/24}
          - route: {at: r2, prefix: 192.168.2.1/32}
          - route: {at: r2, prefix: 192.168.2.2/32}
          - no_route: {at: r2, prefix: 192.168.2.3/32}
