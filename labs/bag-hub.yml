version: 1
name: bag-hub
description: A hub and three spokes, with NSF and DSF buildings, a backbone, halls and power feeds.

fabric:
  kind: bag
  planes: 2
  hub: central
  backbone_links: 800G
  power_feeds: 2
  long_haul: {links: 2 x 800G, distance_km: 80}
  regions:
    central:
      buildings: []
    east:
      buildings:
        - {type: nsf, pods: 1, leaves: 2, uplinks: 1600G}
        - {type: dsf, pods: 1, leaves: 1, uplinks: 1600G}
    west:
      buildings:
        - {type: nsf, pods: 2, leaves: 2, uplinks: 1600G}
    north:
      buildings:
        - {type: dsf, pods: 1, leaves: 1, uplinks: 1600G}
      long_haul: {links: [800G, 400G], distance_km: 400}
  hardware:
    hub: {ports: 432, port_speed: 800G}
    bag: {ports: 144, port_speed: 800G}

policy:
  aggregation:
    mode: conditional

traffic:
  demands:
    sync: {pattern: region-to-region, from: [east, west, north], rate: 25G}

budget:
  bystander_loss: 0ms               # no fault, repair or drain may hurt traffic that the fault did not touch

expect:
  - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {central-bag1: 50%, central-bag2: 50%}}
  - split: {from: north-pod1-zone1, to: backbone, shares: {central-bag1: 66.7%, central-bag2: 33.3%}}
  - route: {at: backbone, prefix: 10.2.0.0/16}                # east
  - no_route: {at: backbone, prefix: 10.2.1.0/24}

scenarios:
  long-haul-failure:
    description: A spoke loses one link to the hub. The hub passes that on, so the other spokes move traffic too.
    load: {min_of_optimum: 80%}
    steps:
      - fail: link east-bag1:eth4 central-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {central-bag1: 33.3%, central-bag2: 66.7%}}
  hub-death:
    load: {min_of_optimum: 80%}
    steps:
      - fail: node central-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: north-pod1-zone1, shares: {central-bag2: 100%}}
  power-feed:
    description: A feed takes one plane of a region with it, spines and all.
    load: {min_of_optimum: 80%}
    steps:
      - fail: domain east-feed2
        expect:
          - split: {from: backbone, to: east-pod2-zone1, shares: {east-bag1: 100%}}
  hall:
    description: The DSF hall of a region goes dark, and its NSF hall stays reachable.
    load: {min_of_optimum: 80%}
    steps:
      - fail: domain east-hall2
        expect:
          - reachable: {from: west-pod1-leaf1, to: east-pod1-leaf1}
          - reachable: {from: backbone, to: east-pod1-leaf1}
  crossed-failure:
    description: Each plane loses a different pod, so neither may advertise the aggregate.
    load: {min_of_optimum: 80%}
    steps:
      - fail: link east-bag1 east-pod2-edge1
      - fail: link east-bag2 east-pod1-spine2
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 100%}}
          - split: {from: west-pod1-leaf1, to: east-pod2-zone1, shares: {east-bag2: 100%}}
