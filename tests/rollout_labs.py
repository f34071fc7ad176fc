"""Containerlab topologies that follow from their cables: routers with unnumbered BGP, and hosts such as `h1`."""

import json

FABRIC = (
    "l1:eth1 s1:eth1",
    "l1:eth2 s2:eth1",
    "l2:eth1 s1:eth2",
    "l2:eth2 s2:eth2",
    "h1:eth1 l1:eth9",
    "h2:eth1 l2:eth9",
)
THIRD_RACK = ("l3:eth1 s1:eth3", "l3:eth2 s2:eth3", "h3:eth1 l3:eth9")


def without(*cables):
    return tuple(each for each in FABRIC if each not in cables)


def topology(folder, cables=FABRIC, *, bgp=None, lines=None, run=None, configured=None):
    """By node, `bgp` adds to its IPv4 family, `lines` to its frr.conf and `run` to its `exec`.

    The configs are for the cables in `configured`, if that is given.
    """
    ports = {}
    for cable in configured or cables:
        ends = [end.split(":") for end in cable.split()]
        for (node, port), (peer, _) in (ends, ends[::-1]):
            ports.setdefault(node, {})[port] = peer
    folder.mkdir(parents=True)
    (folder / "daemons").write_text("bgpd=yes\n")
    nodes = {}
    for node, own in ports.items():
        racks = {port: f"10.1.{peer[1]}" for port, peer in own.items() if peer[0] == "h"}
        if node[0] == "h":
            commands = [f"ip addr add 10.1.{node[1]}.10/24 dev eth1", f"ip route add default via 10.1.{node[1]}.1"]
            nodes[node] = {"kind": "linux", "image": "alpine"}
        else:
            commands = [f"ip addr add {rack}.1/24 dev {port}" for port, rack in racks.items()]
            config = _config(node, own.keys() - racks.keys(), racks.values(), (bgp or {}).get(node, ""))
            (folder / f"{node}.conf").write_text(f"{config}{(lines or {}).get(node, '')}\n")
            binds = [f"{node}.conf:/etc/frr/frr.conf", "daemons:/etc/frr/daemons"]
            nodes[node] = {"kind": "linux", "image": "frrouting/frr", "binds": binds}
        nodes[node]["exec"] = commands + (run or {}).get(node, [])
    links = [{"endpoints": cable.split()} for cable in cables]
    path = folder / "lab.clab.yml"
    path.write_text(json.dumps({"name": "lab", "topology": {"nodes": nodes, "links": links}}, indent=1))
    return str(path)


def _config(node, uplinks, racks, more):
    tier, number = "ls".index(node[0]), int(node[1])
    return "\n".join(
        [
            "frr defaults datacenter",
            "no zebra nexthop kernel enable",
            f"router bgp {65100 if tier else 65000 + number}",
            f" bgp router-id 10.0.{tier}.{number}",
            " bgp bestpath as-path multipath-relax",
            " neighbor FABRIC peer-group",
            " neighbor FABRIC remote-as external",
            " neighbor FABRIC timers connect 1",
            *(f" neighbor {port} interface peer-group FABRIC" for port in sorted(uplinks)),
            " address-family ipv4 unicast",
            *(f"  network {rack}.0/24" for rack in racks),
            f"  {more}",
            " exit-address-family",
            "exit\n",
        ]
    )


def verdicts(result):
    """Each step of a rollout, with the codes of its failures and errors."""
    baseline, rollout = result.data["scenarios"]
    assert baseline["status"] == "passed", result
    return [
        (step["name"], {x["code"] for check in step["checks"] for x in check["findings"] if x["severity"] != "warning"})
        for step in rollout["steps"]
    ]
