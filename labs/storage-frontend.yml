version: 1
name: storage-frontend
description: GPU leaves, storage leaves, and a front end that reaches storage but not the GPUs.

fabric:
  kind: leaf-spine
  leaves: 4
  spines: 2
  uplinks: 2 x 800G
  storage:
    leaves: 2
    servers_per_leaf: 4
    server_speed: 200G
    uplinks: 400G
  front_end:
    routers: 1
    uplinks: 100G

traffic:
  demands:
    training: {pattern: all-reduce, rate: 200G}
    checkpoint: {pattern: checkpoint, total: 800G}

expect:
  - reachable: {from: leaf1, to: storage1}
  - reachable: {from: frontend1, to: storage1}
  - unreachable: {from: frontend1, to: leaf1}
  - unreachable: {from: leaf1, to: frontend1}

scenarios:
  storage-link-failure:
    description: Checkpoints still reach storage, through the other spine.
    steps:
      - fail: link storage1 spine1
        expect:
          - split: {from: leaf1, to: storage1, shares: {spine2: 100%}}
  spine-death:
    description: The boundary holds while routes move.
    steps:
      - fail: node spine2
        expect:
          - reachable: {from: leaf4, to: storage2}
          - unreachable: {from: frontend1, to: leaf4}
