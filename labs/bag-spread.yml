version: 1
name: bag-spread
description: Two regions whose BAG nodes each meet both planes of the other region.

fabric:
  kind: bag
  regions: [east, west]
  planes: 2
  buildings:
    - {pods: 2, leaves: 2, uplinks: 1600G, bag_links: 800G}
  long_haul:
    pattern: spread
    links: [800G + 400G, 400G]      # to the same plane, to the other one
    distance_km: 80

policy:
  aggregation:
    mode: conditional

traffic:
  demands:
    sync: {pattern: region-to-region, rate: 50G}    # from each GPU: 1.6T each way

budget:
  bystander_loss: 0ms               # no fault, repair or drain may hurt traffic that the fault did not touch

expect:
  - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 50%, east-bag2: 50%}}
  - split: {from: west-bag1, to: east-pod1-leaf1, shares: {east-bag1: 75%, east-bag2: 25%}}

scenarios:
  long-haul-failure:
    description: Two BAG nodes lose each other, and both planes stay in use.
    load: {max_utilisation: 100%, min_of_optimum: 95%}
    steps:
      - fail: link east-bag1 west-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {west-bag1: 20%, west-bag2: 80%}}
  bag-death:
    description: A far BAG node dies. Unlike in a planar design, the near one of its plane keeps working.
    load: {min_of_optimum: 80%}
    steps:
      - fail: node east-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {west-bag1: 25%, east-bag2: 100%}}
  crossed-failure:
    description: Each plane loses a different pod, so neither may advertise the aggregate.
    load: {min_of_optimum: 80%}
    steps:
      - fail: link east-bag1 east-pod2-spine1
      - fail: link east-bag2 east-pod1-spine2
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 100%}}
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag2: 100%}}
