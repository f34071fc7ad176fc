version: 1
name: policy-filters
description: Communities at origin, deny by default, no valleys, no transit between regions, and scoped backup paths.

fabric:
  kind: bag
  regions:
    east: {buildings: [{pods: 1, leaves: 2}]}
    west: {buildings: [{pods: 1, leaves: 1}]}
    north: {buildings: [{pods: 1, leaves: 1}]}

policy:
  add:
    east-pod1-leaf1: |              # a route without a community, as a slip of the keyboard would make
      interface lo
       ip address 198.51.100.1/24
      exit
      router bgp
       address-family ipv4 unicast
        network 198.51.100.0/24
       exit-address-family
      exit

expect:
  - route: {at: east-pod1-spine1, prefix: 10.1.1.64/26, communities: ["65000:1", "65001:1", "65002:1"]}
  - route: {at: east-bag1, prefix: 10.1.1.0/24, communities: ["65000:2", "65001:1", "65002:1"]}
  - route: {at: west-bag1, prefix: 10.1.0.0/16, communities: ["65000:3", "65001:1"]}
  - route: {at: east-pod1-leaf1, prefix: 198.51.100.0/24}
  - not_advertised: {from: east-pod1-leaf1, to: east-pod1-spine1, prefix: 198.51.100.0/24}
  - not_advertised: {from: east-pod1-leaf1, to: east-pod1-spine1, prefix: 10.2.0.0/16}    # a valley
  - not_advertised: {from: east-bag1, to: north-bag1, prefix: 10.2.0.0/16}                # west, through east
  - no_route: {at: east-bag1, prefix: 10.1.1.64/26}

scenarios:
  rack-link-failure:
    description: A spine reaches the rack through the other leaf and spine, and nothing outside the pod notices.
    steps:
      - fail: link east-pod1-leaf1 east-pod1-spine1
        budget: {routers: 4}
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag1: 50%, east-pod1-leaf2: 50%}}
  long-haul-failure:
    description: Plane 1 between east and west is cut. Its traffic takes plane 2, and never a third region.
    steps:
      - fail: link east-bag1 west-bag1
        expect:
          - split: {from: west-pod1-leaf1, to: east-pod1-leaf1, shares: {east-bag2: 100%}}
          - split: {from: west-bag1, to: east-pod1-leaf1, shares: {west-bag2: 100%, north-bag1: 0%}}
