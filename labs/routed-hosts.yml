version: 1
name: routed-hosts
description: GPU servers that run FRR, each on two leaves, announcing a route for every GPU.

fabric:
  kind: routed-hosts
  racks: 2
  servers_per_rack: 2
  gpus_per_server: 4
  gpu_speed: 400G
  server_links: 800G
  spines: 2
  uplinks: 800G

expect:
  - split: {from: server1, to: server3, shares: {leaf1: 50%, leaf2: 50%}}
  - route: {at: spine1, prefix: 10.0.1.5/32, via: leaf1}      # the fourth GPU of server1

scenarios:
  leaf-death:
    description: A server survives the loss of a leaf, in both directions.
    steps:
      - fail: node leaf1
        expect:
          - split: {from: server1, to: server3, shares: {leaf2: 100%}}
          - split: {from: server3, to: server1, shares: {leaf2: 100%}}
  server-link-failure:
    description: A server loses one leaf. Its neighbour, which still has both, carries no transit.
    steps:
      - fail: link server1 leaf2
        expect:
          - split: {from: server3, to: server1, shares: {leaf1: 100%, server2: 0%}}
