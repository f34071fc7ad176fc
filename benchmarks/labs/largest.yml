version: 1
name: largest
description: 500 routers in three tiers, with each pod aggregated.

fabric:
  kind: fat-tree
  pods: 16
  leaves: 26
  spines: 4
  cores: 20
  core_wiring: planar

policy:
  aggregation: {mode: conditional}

scenarios:
  rack-link-failure:
    steps:
      - fail: link pod1-leaf1 pod1-spine1
