"""A small lab that needs VRFs, and says so only when it runs."""

LAB = """
version: 1
name: {name}
topology: lab.clab.yml
deadline: 60s
"""
TOPOLOGY = """
name: tenant
topology:
  defaults: {kind: linux}
  nodes:
    r1:
      binds: [daemons:/etc/frr/daemons, frr.conf:/etc/frr/frr.conf, setup.sh:/setup.sh]
      exec: [sh /setup.sh]
    h1:
      exec: [ip addr add 10.1.0.10/24 dev eth1, ip route add default via 10.1.0.1]
    h2:
      exec: [ip addr add 10.2.0.10/24 dev eth1, ip route add default via 10.2.0.1]
  links:
    - endpoints: ["r1:eth1", "h1:eth1"]
    - endpoints: ["r1:eth2", "h2:eth1"]
"""
SETUP = """
exec 2>/dev/null
sort=v
ip link add red type ${sort}rf table 10
ip link set red up
for n in 1 2; do
    ip link set eth$n master red
    ip addr add 10.$n.0.1/24 dev eth$n
done
%s
exit 0
"""


def write_lab(folder, name="tenant", more_setup="", more=""):
    files = {"lab.clab.yml": TOPOLOGY, "setup.sh": SETUP % more_setup, "daemons": "", "frr.conf": "hostname r1\n"}
    for file, text in (files | {"lab.yml": LAB.format(name=name) + more}).items():
        (folder / file).write_text(text)
    return folder / "lab.yml"
