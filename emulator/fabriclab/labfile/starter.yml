# Run this with `fabriclab run lab.yml`, or size it with `fabriclab plan lab.yml`.
# `fabriclab labs` lists larger examples, and `fabriclab schema` gives an editor completion.
version: 1
name: starter
description: Four leaves and two spines, with eBGP unnumbered on every link.

# To run your own containerlab lab, replace this section with `topology: PATH`.
fabric:
  kind: leaf-spine
  leaves: 4
  spines: 2

# An ExaBGP node that announces routes from outside the fabric.
injectors:
  wan:
    attach: [leaf1]
    asn: 64512
    announce:
      - {prefix: 203.0.113.0/24, bandwidth: 400G}

# Black holes, loops, neighbours and weights are always checked. Add what else must hold.
expect:
  - reachable: {from: leaf4, to: 203.0.113.1}
  - split: {from: leaf1, to: leaf2, shares: {spine1: 50%, spine2: 50%}}

# Each scenario starts from the healthy lab, and everything is checked again after each step.
scenarios:
  uplink-failure:
    steps:
      - fail: link leaf1 spine1
        expect:
          - split: {from: leaf1, to: leaf2, shares: {spine2: 100%}}
      - restore: all
  spine-maintenance:
    budget: {loss: 0ms} # also convergence, detection, updates, routers and routes
    steps:
      - drain: node spine1
