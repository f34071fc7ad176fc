version: 1
name: policy-states
description: A live, a warm and a drained spine, with BFD and a hardware budget.

fabric:
  kind: leaf-spine
  leaves: 2
  spines: 3

policy:
  states:
    spine2: warm
    spine3: drained
  bfd: {interval: 500ms, multiplier: 3}

hardware:
  leaf: {routes: 100, ecmp_width: 2}

expect:
  - split: {from: leaf1, to: leaf2, shares: {spine1: 100%}}

scenarios:
  fall-back:
    description: The warm spine takes over from the live one, and the drained one is the last resort.
    steps:
      - fail: link leaf1 spine1
        mode: silent
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine2: 100%}}
          - split: {from: leaf2, to: leaf1, shares: {spine2: 100%}}
      - fail: node spine2
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine3: 100%}}
