version: 1
name: rename-before
description: Leaves tag their racks 65100:1, and spines accept only that. The start of the `rollout` example.

fabric:
  kind: leaf-spine
  leaves: 2
  spines: 2

policy:
  add:
    leaf: |
      route-map TO-UP permit 1
       set community 65100:1 additive
       on-match next
      exit
    spine: |
      bgp community-list standard RACKS seq 5 permit 65100:1
      route-map FROM-DOWN permit 1
       match community RACKS
       on-match goto 3
      exit
      route-map FROM-DOWN deny 2
      exit
