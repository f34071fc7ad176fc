version: 1
name: queried
description: 100 routers in three tiers with no aggregation, so that every router has every route.

fabric:
  kind: fat-tree
  pods: 4
  leaves: 19
  spines: 4
  cores: 8
  core_wiring: planar
  ip: dual

policy:
  aggregation: {mode: none}

scenarios:
  uplink:
    steps:
      - fail: link pod1-leaf1 pod1-spine1
      - restore: all
  leaf:
    steps:
      - fail: node pod1-leaf1
      - restore: all
