# Every later release must read this file as it is.
version: 1
name: sample
description: Every section that a topology's lab file can have.
topology: sample.clab.yml
deadline: 90s
nodes:
  leaf*: {role: leaf, tier: 1, region: east, pod: pod1}
  leaf2: {role: border}
  spine1: {role: spine, tier: 2, plane: 1}
links:
  spine* leaf*: {speed: 400G}
  leaf1:eth2 spine1: {speed: 100G, long_haul: true, backup: true, delay: 1.5ms, macsec: true, length_m: 300}
ucmp: {rule: cumulative, scale: 1000}
endpoints:
  rack1: {node: leaf1, prefixes: [10.1.0.0/24, fd00:1::/64]}
  rack2: {node: leaf2, prefixes: [10.2.0.0/24]}
isolated:
  - [rack1, rack2]
aggregates:
  - node: spine1
    prefix: 10.0.0.0/14
    contributors: [10.1.0.0/24, 10.2.0.0/24]
    towards: [leaf2]
    condition: capacity
    threshold: 50%
    follows_capacity: true
domains:
  feed-a: [leaf?]
detours:
  - [leaf1, spine1]
hardware:
  leaf: {routes: 1000, ecmp_width: 64, next_hop_groups: 128}
injectors:
  wan:
    attach: [leaf1]
    asn: 64512
    announce:
      - {prefix: 203.0.113.0/24, to: leaf1, bandwidth: 400G, as_path: [64600], communities: [65000:100], reachable: false}
probes:
  flows: 16
  mtu: 9000
  watch:
    - {from: h1, to: rack2}
traffic:
  demands:
    job: {pattern: all-to-all, from: rack?, to: [rack1, rack2], rate: 100G}
    copy: {pattern: incast, to: rack2, total: 50G}
  racks:
    rack1: {servers: 4, nics: 2, rail: 3, speed: 400G, use: gpu}
  collisions: {flows_per_gpu: 4, trials: 50, seed: 7}
load: {max_utilisation: 120%, min_bandwidth: 50%, min_of_optimum: 95%}
coverage: {minimum: 80%}
waivers:
  - {code: rejected-line, nodes: [leaf1], reason: Production runs a newer FRR.}
budget: {convergence: 2s, detection: 500ms, loss: 0, updates: 400, routers: 12, routes: 100}
start:
  - fail: link leaf1:eth2 spine1
  - drain: node leaf2
expect:
  - reachable: {from: h1, to: rack2}
  - unreachable: {from: h1, to: 192.0.2.0/24}
  - split: {from: h1, to: 10.2.0.1, shares: {spine1: 100%}, tolerance: 0.05}
  - route:
      at: leaf1
      prefix: 203.0.113.0/24
      via: wan
      as_path: [64512, 64600]
      communities: [65000:100]
      local_preference: 100
      med: 0
      bandwidth: 400G
  - no_route: {at: leaf1, prefix: 10.0.0.0/8}
  - advertised: {from: leaf1, to: spine1, prefix: 203.0.113.0/24}
  - not_advertised: {from: leaf1, to: spine1, prefix: 10.2.0.0/24}
scenarios:
  everything:
    description: Every kind of step.
    budget: {loss: 1s}
    load: {min_bandwidth: 100G}
    steps:
      - {fail: domain feed-a, name: power cut, budget: {routers: 3}}
      - restore: domain feed-a
      - {fail: link leaf2 spine1, mode: silent, loss: 30%, one_way: true}
      - {fail: link leaf2 spine1, mode: flap, flaps: 2}
      - {fail: link leaf2 spine1, mode: swap, swap_with: link leaf1:eth1 spine1}
      - {fail: link leaf1:eth2 spine1, mode: key-mismatch}
      - {fail: node spine1, mode: restart, daemon: zebra}
      - {drain: node spine1, load: {max_utilisation: 200%}}
      - announce: {injector: wan, prefix: 198.51.100.0/24}
      - withdraw: {prefix: 198.51.100.0/24, to: leaf1}
      - apply: {leaf1: leaf1.conf, leaf2: {append: ip route 10.9.0.0/16 blackhole}}
      - restore: all
      - expect:
          - reachable: {from: h1, to: leaf2}
