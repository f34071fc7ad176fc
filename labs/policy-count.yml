version: 1
name: policy-count
description: A BAG node advertises its aggregate while it has at least two of three pods.

fabric:
  kind: bag
  regions:
    east: {buildings: [{pods: 3, leaves: 1}]}
    west: {buildings: [{pods: 1, leaves: 1}]}

policy:
  aggregation:
    min_pods: 2

scenarios:
  below-the-threshold:
    description: Plane 1 loses two pods, one at a time, and then plane 2 does.
    steps:
      - fail: link east-bag1 east-pod1-spine1
        expect:
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 0%}}
      - fail: link east-bag1 east-pod2-spine1
        expect:
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - split: {from: west-pod1-leaf1, to: east-pod3-leaf1, shares: {east-bag1: 50%}}
      - fail: domain east-pod1
      - fail: link east-bag2 east-pod3-spine2
        expect:
          - not_advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.0.0/16}
          - reachable: {from: west-pod1-leaf1, to: east-pod2-leaf1}
          - reachable: {from: west-pod1-leaf1, to: east-pod3-leaf1}
  controller-death:
    description: Without its controller, a BAG node needs all of its pods.
    steps:
      - fail: link east-bag1 east-pod1-spine1
      - fail: node east-bag1
        mode: crash
        daemon: exabgp
        expect:
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
      - restore: node east-bag1
        expect:
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
