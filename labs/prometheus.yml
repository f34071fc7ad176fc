version: 1
name: prometheus
description: 110,592 GPUs in two regions, 4.5:1 to BAG and 16 Pb/s between regions. ExaBGP stands in for most pods.

fabric:
  kind: bag
  regions: [east, west]
  planes: 8
  switches_per_plane: 8
  power_feeds: 8
  buildings:
    - &nsf
      type: nsf
      pods: 6
      leaves: 72
      servers_per_leaf: 4
      spines_per_plane: 2
      uplinks: 800G
      bag_links: 2 x 800G
    - *nsf
    - *nsf
    - type: dsf
      pods: 6
      leaves: 2                     # zones
      servers_per_leaf: 144
      spines_per_plane: 2
      uplinks: 36 x 800G
      bag_links: 2 x 800G
  long_haul:
    pattern: planar
    links: 40 x 800G
    distance_km: 100
  backup_links: 800G
  hardware:
    leaf: {ports: 64, port_speed: 800G, max_oversubscription: 1}
    spine: {ports: 128, port_speed: 800G, max_oversubscription: 4.5}
    edge: {ports: 128, port_speed: 800G, max_oversubscription: 4.5}
    bag: {ports: 432, port_speed: 800G}

# FRR runs on all 128 BAG switches, and on these leaves with their pods' spines. `plan` sizes the whole design.
real:
  - east-pod1-leaf1                 # the pod that lost-pod cuts off
  - east-pod1-leaf2
  - east-pod19                      # a DSF pod beside it
  - west-pod1-leaf1
  - west-pod1-leaf2

deadline: 300s

scenarios:
  lost-pod:
    description: A BAG node loses both of its spines in one pod.
    steps:
      - fail: link east-bag1 east-pod1-spine1
      - fail: link east-bag1 east-pod1-spine2
  power-feed:
    description: A BAG node dies, and then everything on its feed.
    steps:
      - fail: node east-bag1
      - fail: domain east-feed1
