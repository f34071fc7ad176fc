version: 1
name: stripes
description: Two rail-optimised stripes of eight leaves under four spines, IPv6 only.

fabric:
  kind: rail
  ip: ipv6
  stripes: 2
  servers: 8
  gpus_per_server: 8
  gpu_speed: 400G
  spines: 4
  uplinks: 400G                     # try 200G, 800G or 2 x 400G

traffic:
  demands:
    across: {pattern: region-to-region, from: [stripe1, stripe2], rate: 400G}
  collisions: {flows_per_gpu: 4}

lossless:                           # RoCE is DSCP 26 in priority 3
  switches:
    ecn: {min: 150KB, max: 1.5MB}
    pause_at: 4MB
    ets: {0: 10%, 3: 90%, 6: strict}
    headroom: auto
    cable_m: 100
    buffer: 128MB
  servers: {dcbx: willing}

expect:
  - split: {from: stripe1-leaf1, to: stripe2-leaf1, shares: {spine1: 25%, spine2: 25%, spine3: 25%, spine4: 25%}}

scenarios:
  link-failure:
    description: Rail 1 of the far stripe loses a spine, and the other rails keep it.
    steps:
      - fail: link stripe2-leaf1 spine1
        expect:
          - split: {from: stripe1-leaf1, to: stripe2-leaf1, shares: {spine1: 0%, spine2: 33.3%}}
          - split: {from: stripe1-leaf2, to: stripe2-leaf2, shares: {spine1: 25%}}
  flapping-link:
    steps:
      - fail: link stripe1-leaf1 spine2
        mode: flap
  spine-maintenance:
    description: A drained spine carries nothing when it loses power.
    steps:
      - drain: node spine4
        expect:
          - split: {from: stripe1-leaf1, to: stripe2-leaf1, shares: {spine4: 0%}}
      - fail: node spine4
