version: 1
name: superpod-4096
description: 16 rail-optimised units under a non-blocking core tier, 4,096 GPUs on 320 switches.

fabric:
  kind: rail
  stripes: 16
  servers: 512
  gpus_per_server: 8
  spines: 8
  uplinks: 4 x 400G
  cores: 64
  core_wiring: planar               # spine i of every unit meets the same 8 cores
  core_links: 4 x 400G
  hardware:
    leaf: {ports: 64, max_oversubscription: 1}
    spine: {ports: 64, max_oversubscription: 1}
    core: {ports: 64}

deadline: 1800s

scenarios:
  core-death:
    steps:
      - fail: node core1
  unit-death:
    steps:
      - fail: domain stripe16
        expect:
          - reachable: {from: stripe1-leaf1, to: stripe15-leaf1}
