"""Files in the form that netlab writes."""

TOPOLOGY = """\
name: demo
prefix: "clab"
topology:
  nodes:
    h1: {kind: linux, image: alpine}
    h2: {kind: linux, image: alpine}
    r1:
      kind: linux
      image: quay.io/frrouting/frr
      binds:
      - node_files/r1/initial:/etc/config/01-initial.sh
      - node_files/r1/bgp:/etc/config/02-bgp.sh
      - node_files/r1/daemons:/etc/frr/daemons
  links:
  - endpoints: ["r1:eth1", "h1:eth1"]
  - endpoints: ["r1:eth2", "h2:eth1"]
"""
INITIAL = """\
#!/bin/bash
set -e
sysctl -w net.ipv4.ip_forward=0
cat >/tmp/first <<END
ip forwarding
interface eth1
 ip address 10.0.1.1/24
interface eth2
 ip address 10.0.2.1/24
do write
END
vtysh -f /tmp/first
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def netlab_lab(folder, bgp=""):
    """h2 is set up with the old tools."""
    files = {
        "r1/initial": INITIAL,
        "r1/bgp": f"#!/usr/bin/vtysh -f\n!\nrouter bgp 65001\n{bgp}",
        "r1/daemons": "bgpd=yes\n",
        "h1/initial": "#!/bin/sh\nip addr add 10.0.1.2/24 dev eth1\n",
        "h1/routing": "#!/bin/sh\nip route add 10.0.0.0/16 via 10.0.1.1\n",
        "h2/initial": "brctl addbr lan\nbrctl addif lan eth1\nbrctl stp lan off\nifconfig lan 10.0.2.2/24 up\n",
        "h2/routing": "#!/bin/sh\nroute add -net 10.0.0.0/16 gw 10.0.2.1\n",
    }
    return write(folder, {"clab.yml": TOPOLOGY} | {f"node_files/{name}": text for name, text in files.items()})
