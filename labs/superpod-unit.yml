version: 1
name: superpod-unit
description: One rail-optimised scalable unit of 32 servers, with GPU i of each on leaf i.

fabric:
  kind: rail
  servers: 32
  gpus_per_server: 8
  spines: 8
  uplinks: 4 x 400G
  hardware:
    leaf: {ports: 64, max_oversubscription: 1}
    spine: {ports: 64}

expect:
  - split: {from: stripe1-leaf1, to: stripe1-leaf2, shares: {spine1: 12.5%, spine8: 12.5%}, tolerance: 0.5%}

scenarios:
  bundle-failure:
    description: Rail 2 loses all four links to a spine, and traffic from other rails avoids that spine.
    steps:
      - fail: link stripe1-leaf2 spine1
        expect:
          - split: {from: stripe1-leaf1, to: stripe1-leaf2, shares: {spine1: 0%, spine8: 14.3%}, tolerance: 0.5%}
  rail-death:
    description: A leaf takes one GPU of every server with it, and the other rails carry on.
    steps:
      - fail: node stripe1-leaf8
        expect:
          - reachable: {from: stripe1-leaf1, to: stripe1-leaf7}
