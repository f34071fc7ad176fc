version: 1
name: drains
description: Each kind of drain moves its traffic, and neither drops nor loops any.

fabric:
  kind: bag
  regions:
    east: {buildings: [{pods: 2, leaves: 2}]}
    west: {buildings: [{pods: 1, leaves: 1}]}

injectors:
  wan:                              # its default route covers the addresses that the policy discards
    attach: [west-bag1, west-bag2]
    asn: 64512
    announce:
      - {prefix: 0.0.0.0/0}

probes: {flows: 0}
budget: {bystander_loss: 0ms}

scenarios:
  rack-link:
    description: The other leaf passes on its path through spine1, so no AS path warns spine2 of a loop.
    steps:
      - drain: link east-pod1-leaf1 east-pod1-spine2
        expect:
          - split: {from: east-pod1-spine2, to: east-pod1-leaf1, shares: {east-pod1-leaf2: 100%}}
  leaf:
    steps:
      - drain: node east-pod1-leaf1
        budget: {routes: 0}
  pod-link:
    steps:
      - drain: link east-bag1 east-pod2-spine1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag2: 100%}}
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag2: 50%}}
  spine:
    steps:
      - drain: node east-pod2-spine2
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag1: 100%}}
  pod:
    steps:
      - drain: domain east-pod2
  region:
    steps:
      - drain: domain east
  bag:
    steps:
      - drain: node east-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag2: 100%}}
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
  long-haul:
    steps:
      - drain: link east-bag1 west-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag2: 100%}}
