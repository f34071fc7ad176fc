version: 1
name: exist-map
description: An exist-map that lists two pods holds while either exists, so it cannot express `all`.
topology: lab.clab.yml
injectors:
  pods:
    attach: [bag]
    asn: 65010
    announce:
      - {prefix: 10.1.1.0/24, reachable: false}
      - {prefix: 10.1.2.0/24, reachable: false}
aggregates:
  - {node: bag, prefix: 10.1.0.0/16, contributors: [10.1.1.0/24, 10.1.2.0/24], towards: [far], condition: all}
scenarios:
  lost-pod:
    steps:
      - withdraw: {prefix: 10.1.1.0/24}
