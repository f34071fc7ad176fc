version: 1
name: bag
description: Two regions joined by two BAG planes, with long-haul links of unequal capacity.

fabric:
  kind: bag
  regions: [east, west]
  planes: 2
  buildings:
    - {pods: 2, leaves: 2, uplinks: 1600G, bag_links: 800G}
  long_haul:
    pattern: planar
    links: [800G + 400G, 400G]      # plane 1, plane 2
    distance_km: 80                 # 0.4 ms each way; BAG-to-BAG links also run MACsec

policy:
  aggregation:
    mode: conditional               # `static` draws traffic into a black hole in lost-pod

injectors:
  north:                            # ExaBGP, standing in for a third region
    attach: [east-bag1, east-bag2]
    asn: 64512
    announce:
      - {prefix: 10.9.0.0/16, to: east-bag1, bandwidth: 800G}
      - {prefix: 10.9.0.0/16, to: east-bag2, bandwidth: 400G}
      - {prefix: "fd00:9::/32", to: east-bag1, bandwidth: 800G}
      - {prefix: "fd00:9::/32", to: east-bag2, bandwidth: 400G}

traffic:
  demands:
    sync: {pattern: region-to-region, rate: 25G}    # from each GPU: 800G each way

lossless:                           # RoCE is DSCP 26 in priority 3
  detour: {dscp: 34, priority: 4}   # without a class of their own, backup paths can deadlock
  macsec_delay: 1us                 # an example; take yours from the data sheet
  switches:
    ecn: {min: 150KB, max: 1.5MB}
    pause_at: 4MB
    ets: {0: 10%, 3: 60%, 4: 30%, 6: strict}
    headroom: 1MB
    cable_m: 100
    buffer: 128MB
  roles:
    bag: {headroom: 110MB, buffer: 8GB}     # 80 km holds 80 MB at 800G

budget:
  bystander_loss: 0ms               # no fault, repair or drain may hurt traffic that the fault did not touch

expect:
  - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 75%, east-bag2: 25%}}
  - split: {from: east-pod1-leaf1, to: 10.9.0.0/16, shares: {east-bag1: 66.7%, east-bag2: 33.3%}}
  - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
  - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.2.0/24}

# `min_of_optimum` is set for each scenario, because a leaf that loses an uplink leaves only 57%. See docs/performance.md.
scenarios:
  long-haul-failure:
    description: Plane 1 loses its 800G link, and its share falls from three quarters to a half.
    load: {max_utilisation: 100%, min_bandwidth: 50%, min_of_optimum: 95%}
    steps:
      - fail: link east-bag1:eth4 west-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 50%, east-bag2: 50%}}
  bandwidth-change:
    description: ExaBGP raises the bandwidth behind plane 2, and the leaves follow.
    steps:
      - announce:
          - {prefix: 10.9.0.0/16, to: east-bag2, bandwidth: 3.2T}
          - {prefix: "fd00:9::/32", to: east-bag2, bandwidth: 3.2T}
        expect:
          - split: {from: east-pod1-leaf1, to: 10.9.0.0/16, shares: {east-bag1: 20%, east-bag2: 80%}}
          - split: {from: east-pod1-leaf1, to: "fd00:9::/32", shares: {east-bag1: 20%, east-bag2: 80%}}
  bag-death:
    description: A BAG node loses power, and the other plane takes everything.
    load: {min_of_optimum: 80%}
    steps:
      - fail: node east-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag2: 100%}}
  lost-pod:
    description: A BAG node loses one pod and must stop drawing its traffic. Then the whole pod dies.
    load: {min_of_optimum: 80%}
    steps:
      - fail: link east-bag1 east-pod2-spine1
        expect:
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.1.0/24}
          - split: {from: west-pod1-leaf1, to: east-pod2-leaf1, shares: {east-bag2: 100%}}
      - fail: domain east-pod2
        expect:
          - reachable: {from: west-pod1-leaf1, to: east-pod1-leaf1}
  pod-death:
    description: A pod loses power and returns. Both planes withdraw their aggregate, and the other pod loses nothing.
    load: {min_of_optimum: 80%}
    steps:
      - fail: domain east-pod2
        expect:
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - not_advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.0.0/16}
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.1.0/24}
          - advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.1.0/24}
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 75%, east-bag2: 25%}}
      - restore: domain east-pod2
        expect:
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - not_advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.1.0/24}
  leaf-death:
    description: A pod's prefix outlives any one leaf, so no aggregate is withdrawn.
    load: {min_of_optimum: 80%}
    steps:
      - fail: node east-pod1-leaf1
        expect:
          - advertised: {from: east-bag1, to: west-bag1, prefix: 10.1.0.0/16}
          - advertised: {from: east-bag2, to: west-bag2, prefix: 10.1.0.0/16}
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf2, shares: {east-bag1: 75%, east-bag2: 25%}}
