version: 1
name: link-bandwidth
description: The results that FRR's topotest bgp_link_bw_ip asserts. Leaves signal 1 Mb/s for each server with an address.
topology: lab.clab.yml
scenarios:
  anycast:
    steps:
      - name: r7 adds A
        apply:
          r7: &add-a {append: "interface lo\n ip address 198.10.1.1/32"}
        expect:
          - route: {at: r2, prefix: &a 198.10.1.1/32, via: r4, bandwidth: 1M}
          - route: {at: r1, prefix: *a, via: r2, bandwidth: 1M}
      - name: r8 adds A
        apply: {r8: *add-a}
        expect:
          - route: {at: r2, prefix: *a, via: r4, bandwidth: 2M}
      - name: r9 adds A
        apply: {r9: *add-a}
        expect:
          - route: {at: r2, prefix: *a, via: r5, bandwidth: 1M}
          - split: {from: r2, to: *a, shares: {r4: 66.7%, r5: 33.3%}}
      - name: r10 adds A
        apply: {r10: *add-a}
        expect: &three-to-one
          - route: {at: r1, prefix: *a, via: r2, bandwidth: 3M}
          - route: {at: r1, prefix: *a, via: r3, bandwidth: 1M}
          - split: {from: r1, to: *a, shares: {r7: 25%, r8: 25%, r9: 25%, r10: 25%}}
      - name: r9 loses A
        apply: {r9: r9.conf}
        expect:
          - route: {at: r1, prefix: *a, via: r2, bandwidth: 2M}
          - no_route: {at: r2, prefix: *a, via: r5}
      - name: r9 has A again
        apply: {r9: *add-a}
        expect: *three-to-one
      - name: r7, r9 and r10 add B
        apply:
          r7: &add-b {append: "interface lo\n ip address 198.10.1.11/32"}
          r9: *add-b
          r10: *add-b
        expect:
          - route: {at: r1, prefix: 198.10.1.11/32, via: r2, bandwidth: 2M}
      - name: r6 drops its route-map
        apply: {r6: r6-plain.conf}
        expect:
          - route: {at: r1, prefix: *a, via: r2, bandwidth: 3M}
          - split: {from: r1, to: *a, shares: {r2: 50%, r3: 50%}}
      - name: skip-missing
        apply: {r1: r1-skip-missing.conf}
        expect:
          - split: {from: r1, to: *a, shares: {r2: 100%}}
      - name: default-weight-for-missing
        apply: {r1: r1-default-weight.conf}
