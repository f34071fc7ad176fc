# eBGP on /31 links, without hosts. The border sends the WAN an aggregate, and the fabric a default route.
name: numbered

topology:
  defaults:
    kind: linux
    image: quay.io/frrouting/frr:8.4.4
  nodes:
    spine1:
      binds:
        - spine1/daemons:/etc/frr/daemons
        - spine1/frr.conf:/etc/frr/frr.conf
    spine2:
      binds:
        - spine2/daemons:/etc/frr/daemons
        - spine2/frr.conf:/etc/frr/frr.conf
    tor1:
      binds:
        - tor1/daemons:/etc/frr/daemons
        - tor1/frr.conf:/etc/frr/frr.conf
      exec:
        - ip link add vlan10 type bridge
        - ip addr add 10.20.1.1/24 dev vlan10
        - ip link set vlan10 up
    tor2:
      binds:
        - tor2/daemons:/etc/frr/daemons
        - tor2/frr.conf:/etc/frr/frr.conf
      exec:
        - ip link add vlan10 type bridge
        - ip addr add 10.20.2.1/24 dev vlan10
        - ip link set vlan10 up
    border1:
      binds:
        - border1/daemons:/etc/frr/daemons
        - border1/frr.conf:/etc/frr/frr.conf
    wan1:
      binds:
        - wan1/daemons:/etc/frr/daemons
        - wan1/frr.conf:/etc/frr/frr.conf
  links:
    - endpoints: ["tor1:eth1", "spine1:eth1"]
    - endpoints: ["tor1:eth2", "spine2:eth1"]
    - endpoints: ["tor2:eth1", "spine1:eth2"]
    - endpoints: ["tor2:eth2", "spine2:eth2"]
    - endpoints: ["border1:eth1", "spine1:eth3"]
    - endpoints: ["border1:eth2", "spine2:eth3"]
    - endpoints: ["border1:eth3", "wan1:eth1"]
