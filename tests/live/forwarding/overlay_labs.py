"""Random fabrics on a real kernel: built by hand, or run by FRR and then changed again and again."""

import json
import os
from collections import deque
from contextlib import contextmanager
from pathlib import Path

from fabriclab.backends.base import BackendOptions
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.scenario import StepSpec
from tests.live.forwarding.overlay_scripts import script
from tests.random_overlays import L3VNIS, LEAVES, SPINES, VRFS, RandomOverlay, firewall_rule

FEATURES = ("VRF", "VLAN", "VLAN-aware bridge", "bond", "macvlan", "VXLAN", "iptables")
_MOST_LOOKS = 6


@contextmanager
def _with_packets(folder, nodes, links, monkeypatch, frr=None, *arguments):
    """The lab, and a function that has its packets compared with the model."""
    path = folder / "random.clab.yml"
    path.write_text(json.dumps({"name": "random", "topology": {"nodes": nodes, "links": links}}))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    (their_input, seeds), (results, their_output) = os.pipe(), os.pipe()
    with (
        SupervisorClient.start(load_lab(str(path)), BackendOptions(frr=frr, needs=FEATURES)) as lab,
        os.fdopen(seeds, "w") as asking,
        os.fdopen(results) as answers,
    ):
        lab.start_tool("tests.live.forwarding.overlay_packets", arguments, their_input, their_output)
        os.close(their_input)
        os.close(their_output)

        def compare(seed):
            print(seed, file=asking, flush=True)
            return json.loads(answers.readline())

        yield lab, compare


def built_fabrics(seeds, folder, monkeypatch):
    """The lab only lends its kernel."""
    (folder / "daemons").write_text("zebra=yes\n")
    (folder / "frr.conf").write_text("ip forwarding\n")
    binds = [f"{name}:/etc/frr/{name}" for name in ("daemons", "frr.conf")]
    nodes = {"a": {"kind": "linux", "image": "frr", "binds": binds}, "b": {"kind": "linux", "image": "alpine"}}
    with _with_packets(folder, nodes, [{"endpoints": ["a:eth1", "b:eth1"]}], monkeypatch) as (_, compare):
        yield from map(compare, seeds)


def changing_fabric(seed, frr, changes, folder, monkeypatch):
    """A result for the sound fabric, and one after each change. The last two changes are in force."""
    version = 10 if frr else 8
    net = RandomOverlay(seed, frr=version)
    nodes = {node: _node(net, node, folder) for node in net.fabric.nodes}
    links = [{"endpoints": [str(end) for end in each.ports]} for each in net.fabric.links]
    with _with_packets(folder, nodes, links, monkeypatch, frr, str(version)) as (lab, compare):
        active = deque()
        for _ in range(changes + 1):
            for _ in range(_MOST_LOOKS):
                lab.perform(StepSpec("settle"))
                if (result := compare(seed))["steady"] or not result["differences"]:
                    break
            yield result | {"mistakes": [f"{node}: {line}" for node, line, _ in active]}
            if len(active) == 2:
                node, _, undo = active.popleft()
                lab.run(node, ["sh", "-c", undo])
            active.append(_change(net))
            lab.run(active[-1][0], ["sh", "-c", active[-1][1]])


def _node(net, node, folder):
    files = {"/setup.sh": script(net, node)}
    if node in (*LEAVES, *SPINES):
        files |= {"/etc/frr/daemons": "bgpd=yes\n", "/etc/frr/frr.conf": "\n".join([*_config(net, node), ""])}
    (folder / node).mkdir()
    for path, text in files.items():
        (folder / node / Path(path).name).write_text(text)
    binds = [f"{node}/{Path(path).name}:{path}" for path in files]
    return {"kind": "linux", "image": "frr" if len(files) > 1 else "alpine", "binds": binds, "exec": ["sh /setup.sh"]}


def _router(node, vrf=""):
    return f"router bgp {65000 + int(node[-1]) * (node in LEAVES)}" + f" vrf {vrf}" * bool(vrf)


def _config(net, node):
    router_id = f"bgp router-id 192.0.{int(node in LEAVES)}.{node[-1]}"
    yield from ("frr defaults datacenter", "ip forwarding", "ipv6 forwarding")
    for vrf in (each for each in VRFS if node in LEAVES and net.symmetric[each]):
        yield from (f"vrf {vrf}", f"vni {L3VNIS[vrf]}", "exit-vrf")
    for host in (each for each in net.hosts if node in each.leaves and len(set(each.leaves)) > 1):
        yield from ("evpn mh startup-delay 0", f"interface {host.name}b", f"evpn mh es-id {host.name[-1]}")
        yield from ("evpn mh es-sys-mac 02:00:00:00:00:01", "exit")
    yield from (_router(node), router_id, "neighbor FABRIC peer-group", "neighbor FABRIC remote-as external")
    yield from ("neighbor FABRIC timers 30 90", "neighbor FABRIC timers connect 1")
    yield from (
        f"neighbor {name} interface peer-group FABRIC" for (near, _), name in net.uplinks.items() if near == node
    )
    for family in ("ipv4 unicast", "ipv6 unicast", "l2vpn evpn"):
        own = "advertise-all-vni" if family == "l2vpn evpn" else "redistribute connected"
        yield from (f"address-family {family}", "neighbor FABRIC activate", *[own] * (node in LEAVES), "exit")
    for vrf in VRFS if node in LEAVES else ():
        yield from ("exit", _router(node, vrf), router_id)
        for family in ("ipv4 unicast", "ipv6 unicast"):
            yield from (f"address-family {family}", "redistribute connected", "exit")
            yield from ("address-family l2vpn evpn", f"advertise {family}", "exit") if net.symmetric[vrf] else ()


def _change(net):
    """A node, a command, and the command that undoes it."""
    leaf, subnet = net.pick(LEAVES), net.pick(net.subnets)
    source, owner = net.pick(each for each in (*VRFS, "") if each != subnet.vrf), subnet.vrf or "default"
    device = net.device(leaf, lambda each: each.kind != "loopback").name
    inside, evpn = f" vrf {source}" * bool(source), "address-family l2vpn evpn"

    def frr(*lines):
        """A line that begins with + is added, and then taken away."""
        texts = ([each.replace("+", word) for each in ("configure", *lines)] for word in ("", "no "))
        return leaf, *("vtysh" + "".join(f" -c '{each}'" for each in text) for text in texts)

    def statics(*ways):
        pairs = zip(("ip", "ipv6"), subnet.prefixes, ways, strict=True)
        return frr(*(f"+{word} route {prefix} {way}{inside} nexthop-vrf {owner}" for word, prefix, way in pairs))

    imports = (line for each in "46" for line in (f"address-family ipv{each} unicast", f"+import vrf {owner}", "exit"))
    ruled, rules = firewall_rule(net, leaf)
    hole, rp_filter = f"blackhole {net.vtep(leaf)} metric 5", "> /proc/sys/net/ipv4/conf/all/rp_filter"
    return net.pick(
        [
            *[frr(_router(leaf, source), *imports)] * 3,
            statics(*[subnet.gateways.get(leaf, subnet.vrf or "lo")] * 2),
            statics(*[subnet.vrf or "lo"] * 2),
            statics(*(each.partition("/")[0] for each in subnet.addresses(11))),
            frr(_router(leaf, net.pick(VRFS)), evpn, f"+route-target import 65002:{net.pick(L3VNIS.values())}"),
            frr(_router(leaf), evpn, "+flooding disable"),
            *[(leaf, f"ip link set dev {device} down", f"ip link set dev {device} up")] * 2,
            (net.pick(SPINES), f"ip route add {hole}", f"ip route delete {hole}"),
            (leaf, f"echo {net.pick((1, 2))} {rp_filter}", f"echo 0 {rp_filter}"),
            (ruled, "; ".join(rules), "; ".join(rules).replace(" -A ", " -D ")),
        ]
    )
