version: 1
name: torus
description: A wrapped 3 x 3 x 3 grid with no switches, in which every node routes.

fabric:
  kind: torus
  x: 3
  y: 3
  z: 3
  links: 400G

expect:
  - split: {from: node1-1-1, to: node2-2-2, shares: {node2-1-1: 33.3%, node1-2-1: 33.3%, node1-1-2: 33.3%}}

scenarios:
  link-failure:
    description: Two neighbours lose their link, and go the other way round their ring.
    steps:
      - fail: link node1-1-1 node2-1-1
        expect:
          - split: {from: node1-1-1, to: node2-1-1, shares: {node3-1-1: 100%}}
  node-death:
    description: Traffic that crossed the dead node takes the other shortest paths.
    steps:
      - fail: node node2-1-1
        expect:
          - split: {from: node1-1-1, to: node2-2-2, shares: {node1-2-1: 50%, node1-1-2: 50%}}
