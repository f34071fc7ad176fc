version: 1
name: leaf-spine
description: Four leaves and two spines, the smallest fabric worth breaking.

fabric:
  kind: leaf-spine
  leaves: 4
  spines: 2
  uplinks: 2 x 800G

expect:
  - split: {from: leaf1, to: leaf2, shares: {spine1: 50%, spine2: 50%}}

scenarios:
  link-failure:
    description: A leaf loses a spine, and the other leaves stop using that spine for it alone.
    steps:
      - fail: link leaf2 spine1
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine2: 100%}}
          - split: {from: leaf1, to: leaf3, shares: {spine1: 50%, spine2: 50%}}
  spine-death:
    description: The other spine takes all the traffic.
    steps:
      - fail: node spine1
        expect:
          - split: {from: leaf1, to: leaf4, shares: {spine2: 100%}}
