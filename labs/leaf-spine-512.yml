version: 1
name: leaf-spine-512
description: 512 GPUs on 16 leaves and 32 spines, non-blocking, with 32-way ECMP.

fabric:
  kind: leaf-spine
  leaves: 16
  spines: 32
  servers_per_leaf: 4
  gpus_per_server: 8
  gpu_speed: 400G
  uplinks: 400G
  hardware:
    leaf: {ports: 64, max_oversubscription: 1}
    spine: {ports: 64}

expect:
  - split: {from: leaf1, to: leaf16, shares: {spine1: 3.125%, spine32: 3.125%}, tolerance: 0.05%}

scenarios:
  link-failure:
    description: One of 32 paths to a leaf is gone, and the other 31 share its traffic.
    steps:
      - fail: link leaf16 spine1
        expect:
          - split: {from: leaf1, to: leaf16, shares: {spine1: 0%, spine32: 3.226%}, tolerance: 0.05%}
  spine-death:
    steps:
      - fail: node spine32
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine1: 3.226%, spine32: 0%}, tolerance: 0.05%}
