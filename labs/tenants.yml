version: 1
name: tenants
description: Three tenants share three leaves over EVPN, and two of them use the same addresses.

fabric:
  kind: leaf-spine
  leaves: 3
  spines: 2
  servers_per_leaf: 3
  uplinks: 800G
  tenants:
    red: {ipv4_pool: 192.168.0.0/16}
    blue: {ipv4_pool: 192.168.0.0/16, racks: [leaf2, leaf3]}
    green: {racks: [leaf1, leaf3]}

traffic:
  demands:
    training: {pattern: all-reduce, rate: 25G}    # from each GPU; it must also fit on one spine

load: {max_utilisation: 100%}

expect:
  - split: {from: leaf1, vrf: red, to: red-leaf2, shares: {spine1: 50%, spine2: 50%}}
  - unreachable: {from: leaf1, vrf: green, to: red-leaf2}

scenarios:
  link-failure:
    description: A leaf loses a spine. Its tunnels move to the other spine, and no tenant's route changes.
    steps:
      - fail: link leaf2 spine1
        expect:
          - split: {from: leaf1, vrf: red, to: red-leaf2, shares: {spine2: 100%}}
          - split: {from: leaf1, vrf: green, to: green-leaf3, shares: {spine1: 50%, spine2: 50%}}
  spine-death:
    description: The other spine carries every tenant's traffic.
    steps:
      - fail: node spine1
        expect:
          - split: {from: leaf2, vrf: blue, to: blue-leaf3, shares: {spine2: 100%}}
