version: 1
name: pod
fabric: {kind: leaf-spine, leaves: 3, spines: 2, uplinks: 800G + 400G}
scenarios:
  spine-death:
    steps:
      - fail: node spine1
