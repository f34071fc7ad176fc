version: 1
name: pod
fabric: {kind: leaf-spine, leaves: 3, spines: 2, uplinks: 800G + 400G}
injectors:
  wan: {attach: [leaf1], asn: 64512}
scenarios:
  spine-death:
    steps:
      - fail: node spine1
