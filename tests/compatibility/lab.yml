# Every later release must open this file, and what is stored beside it.
version: 1
name: kept
description: A generated lab with weights, an injector, traffic, a fault, a drain and a mistake.
fabric: {kind: leaf-spine, leaves: 2, spines: 2, uplinks: 800G + 400G}
injectors:
  wan:
    attach: [leaf1]
    asn: 64512
    announce:
      - {prefix: 203.0.113.0/24, communities: [65000:100]}
traffic:
  demands:
    job: {pattern: all-to-all, rate: 100G}
expect:
  - route: {at: leaf2, prefix: 203.0.113.0/24}
scenarios:
  faults:
    steps:
      - fail: link leaf1 spine1
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine2: 100%}}
      - drain: node spine1
  mistake:
    steps:
      - apply: {spine2: {append: ip route 10.0.2.0/25 blackhole}}
