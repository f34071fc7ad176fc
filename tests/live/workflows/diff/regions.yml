version: 1
name: regions
fabric:
  kind: bag
  regions:
    east: {buildings: [{pods: 2, leaves: 1}]}
    west: {buildings: [{pods: 1, leaves: 1}]}
  long_haul: {pattern: planar, links: [200G, 100G]}
traffic:
  demands:
    sync: {pattern: all-to-all, from: west*, to: east*, rate: 25G}
scenarios:
  lost-pod:
    steps:
      - fail: link east-bag1 east-pod2-spine1
