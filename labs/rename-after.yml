version: 1
name: rename-after
description: Spines accept only 65100:2, and leaves send both. The end of the `rollout` example.

fabric:
  kind: leaf-spine
  leaves: 2
  spines: 2

policy:
  add:
    leaf: |
      route-map TO-UP permit 1
       set community 65100:1 65100:2 additive
       on-match next
      exit
    spine: |
      bgp community-list standard RACKS seq 5 permit 65100:2
      route-map FROM-DOWN permit 1
       match community RACKS
       on-match goto 3
      exit
      route-map FROM-DOWN deny 2
      exit
