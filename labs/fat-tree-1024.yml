version: 1
name: fat-tree-1024
description: 1,024 GPUs in four pods under 32 cores, non-blocking.

fabric:
  kind: fat-tree
  pods: 4
  leaves: 8
  spines: 8
  cores: 32
  servers_per_leaf: 4
  uplinks: 4 x 400G
  core_links: 400G
  hardware:
    leaf: {ports: 64, max_oversubscription: 1}
    spine: {ports: 64, max_oversubscription: 1}
    core: {ports: 64}

deadline: 600s                      # 2,048 BGP sessions take a while on a small machine

expect:
  - split: {from: pod1-leaf1, to: pod2-leaf1, shares: {pod1-spine1: 12.5%, core1: 3.125%}, tolerance: 0.1%}

scenarios:
  rack-link-failure:
    description: A spine loses a rack that its pod's prefix hides, and reaches it by a backup path inside the pod.
    steps:
      - fail: link pod2-leaf1 pod2-spine1
        expect:
          - reachable: {from: pod1-leaf1, to: pod2-leaf1}
          - split: {from: pod2-leaf2, to: pod2-leaf1, shares: {pod2-spine1: 0%}}
  core-death:
    steps:
      - fail: node core1
        expect:
          - split: {from: pod1-leaf1, to: pod2-leaf1, shares: {core1: 0%, core2: 3.226%}, tolerance: 0.05%}
