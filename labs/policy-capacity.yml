version: 1
name: policy-capacity
description: An aggregate whose bandwidth follows the capacity that survives, and which goes below 60% of it.

fabric:
  kind: bag
  regions:
    east: {buildings: [{pods: 2, leaves: 1, bag_links: 2 x 400G}]}
    west: {buildings: [{pods: 1, leaves: 1}]}

policy:
  aggregation:
    min_capacity: 60%
    bandwidth: surviving

expect:
  - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 50%}}

scenarios:
  lost-capacity:
    description: Plane 1 keeps both pods, and loses one link to each.
    steps:
      - fail: link east-bag1:eth1 east-pod1-spine1
        expect:
          - route: {at: west-bag1, prefix: 10.1.0.0/16, via: east-bag1, bandwidth: 640G}  # 75%, rounded up to 80%
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 44.4%}}
          - not_advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.1.0/24}
      - fail: link east-bag1:eth3 east-pod2-spine1
        expect:
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.1.0/24}
          - advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.1.0/24}
      - fail: node east-bag1
        mode: crash
        daemon: exabgp
        expect:
          - route: {at: west-bag1, prefix: 10.1.0.0/16, via: east-bag1, bandwidth: 800G}
