version: 1
name: regions
description: Small enough to run whole, with something of each kind to reduce.

fabric:
  kind: bag
  regions:
    east:
      buildings:
        - {pods: 1, leaves: 3, uplinks: 2 x 400G, bag_links: 2 x 400G}
        - {pods: 2, leaves: 1, uplinks: 800G, bag_links: 400G}
    west:
      buildings:
        - {pods: 1, leaves: 1, bag_links: 2 x 400G}
  planes: 2
  power_feeds: 2
  long_haul:
    links: [3 x 800G, 2 x 400G]

real: [east-pod1-leaf1, east-pod1-leaf2, west-pod1]

scenarios:
  faults:
    steps:
      - fail: link west-bag1:eth4 east-bag1           # one link of a bundle
      - fail: link east-bag1 east-pod1-spine1         # the stand-ins must echo the alarm
      - fail: domain east-feed1                       # and stop, although its sender had no time to withdraw it
      - fail: domain east-pod1                        # no aggregate is left, so only the echo keeps their pods
