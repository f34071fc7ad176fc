"""An EVPN fabric in which each tenant has one mistake, and the same fabric with all repaired.

A tenant has a host on the leaf `near`, and one on the leaf `far`, where the mistake is. A mistake that would hurt a
whole leaf gets a far leaf of its own. In the texts, `;` ends a line, `#` is the tenant's number, `%` is 1 on the near
side and 2 on the far side, `VTEP` is the leaf's address, and `ASN` its AS number.
"""

from collections import defaultdict
from dataclasses import dataclass

import yaml

from fabriclab.checks.judge import judge
from fabriclab.reports.text import finding_text
from tests.live.cases import record

EVPN, IPV4, END = "address-family l2vpn evpn", "address-family ipv4 unicast", "exit-address-family"
UNDERLAY = (
    "interface lo; ip address VTEP/32; router bgp ASN; bgp router-id VTEP; neighbor eth1 interface remote-as external;"
    f"{IPV4}; network VTEP/32; {END}; {EVPN}; neighbor eth1 activate; advertise-all-vni; {END}; exit"
)
VXLAN = "ip link add vni# type vxlan id 1# local VTEP dstport 4789 nolearning"
BRIDGED = f"ip link add br# type bridge; {VXLAN}; ip link set vni# master br#; ip link set vni# up; ip link set br# up"
VRF = "ip link add t# type vrf table 10#; ip link set t# up"
GATEWAY = "ip link set p# master t#; ip addr add 10.#.%.1/24 dev p#"
ROUTED_HOST = "ip addr add 10.#.%.10/24 dev eth1; ip route replace default via 10.#.%.1"
TARGETS = "route-target import 64999:#; route-target export 64999:#"
AWARE = "ip link add br# type bridge vlan_filtering 1; ip link set br# up"
SVI = (
    "bridge vlan add dev br# vid 10 self; ip link add link br# name svi# type vlan id 10; ip link set svi# master t#;"
    "ip addr add 10.#.%.1/24 dev svi#; ip link set svi# up"
)
L3VNI = BRIDGED.replace("br#", "l3br#") + "; ip link set l3br# master t#"


def tagged(device):
    return (
        f"ip link add link {device} name tagged type vlan id 10; ip link set tagged up;"
        "ip addr add 10.#.%.10/24 dev tagged; ip route replace default via 10.#.%.1"
    )


def bond(name, *members, then=""):
    joins = (f"ip link set {each} down; ip link set {each} master {name}" for each in members)
    made = f"ip link add {name} type bond mode 802.3ad lacp_rate fast miimon 100"
    return ";".join((made, then, *joins, f"ip link set {name} up"))


def instance(targets=TARGETS):
    return (
        f"vrf t#; vni 1#; exit-vrf; router bgp ASN vrf t#; bgp router-id VTEP; {IPV4}; redistribute connected; {END};"
        f"{EVPN}; advertise ipv4 unicast; {targets}; {END}; exit"
    )


@dataclass(frozen=True)
class Design:
    leaf: str
    host: str
    config: str = ""
    cables: tuple[str, ...] = ("p# eth1",)
    """From a leaf to its host."""
    joined: bool = False
    """A cable `x#` joins the two leaves."""


ROUTED = Design(f"{VRF}; {L3VNI}; {GATEWAY}", ROUTED_HOST, instance())
AUTOMATIC = Design(ROUTED.leaf, ROUTED_HOST, instance(""))
STRETCHED = Design(f"{BRIDGED}; ip link set p# master br#", "ip addr add 10.#.0.%/24 dev eth1")
SHARED_DEVICE = Design(
    f"{AWARE}; ip link add vni# type vxlan external local VTEP dstport 4789 nolearning; ip link set vni# master br#;"
    "bridge link set dev vni# vlan_tunnel on; bridge vlan add dev vni# vid 10;"
    "bridge vlan add dev vni# vid 10 tunnel_info id 1#; ip link set vni# up; ip link set p# master br#;"
    "bridge vlan add dev p# vid 10 pvid untagged",
    STRETCHED.host,
)
TRUNK = Design(
    f"{VRF}; {L3VNI}; {AWARE}; ip link set p# master br#; bridge vlan add dev p# vid 10; {SVI}",
    tagged("eth1"),
    instance(),
)
ACCESS = Design(TRUNK.leaf.replace("p# vid 10", "p# vid 10 pvid untagged"), ROUTED_HOST, instance())
BONDED = Design(
    f"{VRF}; {L3VNI}; {bond('bond#', 'p#', 'q#', then=GATEWAY.replace('p#', 'bond#'))}",
    f"{bond('bond0', 'eth1', 'eth2')}; {ROUTED_HOST.replace('eth1', 'bond0')}",
    # FRR 8.4's zebra can lose the connected route of a bond that flaps as it starts, so that is not relied on.
    instance().replace(f"{IPV4}; redistribute connected", f"no bgp network import-check; {IPV4}; network 10.#.%.0/24"),
    ("p# eth1", "q# eth2"),
)
LITE = Design(
    f"{VRF}; {GATEWAY}; ip link set x# master t#; ip addr add 172.16.#.%/24 dev x#",
    ROUTED_HOST,
    "router bgp ASN vrf t#; bgp router-id VTEP; neighbor 172.16.#.OTHER remote-as external;"
    f"neighbor 172.16.#.OTHER timers connect 1; {IPV4}; redistribute connected; {END}; exit",
    joined=True,
)
# Each host's port is in a VRF of its own, which exchanges routes with the tenant's.
LEAKED = Design(
    f"{VRF}; {L3VNI}; {VRF.replace('t#', 's#-%').replace('10#', '20#')}; {GATEWAY.replace('t#', 's#-%')}",
    ROUTED_HOST,
    instance().replace("redistribute connected", "import vrf s#-%")
    + f"; router bgp ASN vrf s#-%; bgp router-id VTEP; {IPV4}; redistribute connected; import vrf t#; {END}; exit",
)


@dataclass(frozen=True)
class Mistake:
    design: Design
    edits: dict[str, str]
    """Each text of the far leaf, of its host or of the spine's lines about it, and what takes its place."""
    code: str
    says: str
    line: str
    """Words of a line that the finding must blame."""
    at: str = "leaf"
    """The node that has that line: `leaf`, `host` or `spine`."""
    own_leaf: bool = False
    by_rule: bool = False
    """Nothing but a `reachable` expectation says that the two hosts belong together."""


def on_own_leaf(*arguments, **keywords):
    return Mistake(*arguments, **keywords, own_leaf=True)


FROM_SPINE = "neighbor PORT activate"
DENY = (
    "; exit; ip prefix-list P# seq 5 permit 10.#.0.0/16 le 32; route-map M# deny 10; match ip address prefix-list P#;"
    "route-map M# permit 20"
)
DENY_TYPE_3 = "; exit; route-map M# deny 10; match evpn route-type multicast; route-map M# permit 20"

MISTAKES = {
    "import-target": Mistake(
        ROUTED,
        {"import 64999:#": "import 64999:9#"},
        "route-target-mismatch",
        "imports only 64999:9#",
        "import 64999:9#",
    ),
    "export-target": Mistake(
        ROUTED, {"export 64999:#": "export 64999:9#"}, "route-target-mismatch", "exports 64999:9#", "export 64999:9#"
    ),
    "no-targets": Mistake(ROUTED, {TARGETS: ""}, "route-target-mismatch", "64999:#", EVPN),
    "other-l3vni": Mistake(ROUTED, {"vni 1#": "vni 9#", "id 1#": "id 9#"}, "vni-mismatch", "VNI 9#", "vni 9#"),
    "auto-l3vni": Mistake(AUTOMATIC, {"vni 1#": "vni 9#", "id 1#": "id 9#"}, "vni-mismatch", "VNI 9#", "vni 9#"),
    "l3vni-line": Mistake(ROUTED, {"vni 1#": "vni 9#"}, "vni-mismatch", "no VXLAN device", "vni 9#"),
    "no-l3vni": Mistake(ROUTED, {"vni 1#;": ""}, "vni-mismatch", "has no L3VNI", "vrf t#"),
    "l3vni-down": Mistake(ROUTED, {"ip link set vni# up;": ""}, "link-down", "VNI 1#", "vni#"),
    "l3-svi-vrf": Mistake(ROUTED, {"; ip link set l3br# master t#": ""}, "wrong-vrf", "the default VRF", "l3br#"),
    "no-advertise": Mistake(
        ROUTED, {"advertise ipv4 unicast;": ""}, "not-originated", "`advertise ipv4 unicast`", EVPN
    ),
    "no-redist": Mistake(ROUTED, {"redistribute connected;": ""}, "not-originated", "in VRF t#", IPV4),
    "export-map": Mistake(
        ROUTED,
        {
            "ipv4 unicast; route-t": "ipv4 unicast route-map M#; route-t",
            f"export 64999:#; {END}; exit": f"export 64999:#; {END}{DENY}",
        },
        "route-filtered",
        "does not export",
        "M# deny",
    ),
    "l3-udp-port": Mistake(
        ROUTED, {" dstport 4789": " dstport 8472"}, "vtep-mismatch", "UDP port 8472", "dstport 8472"
    ),
    "gateway-vrf": Mistake(
        ROUTED,
        {"ip link set p# master t#": "ip link set p# up"},
        "expected-reachable",
        "the default VRF",
        "p#",
        by_rule=True,
    ),
    "lite-filter": Mistake(
        LITE,
        {f"connected; {END}; exit": f"connected; neighbor 172.16.#.OTHER route-map M# in; {END}{DENY}"},
        "route-filtered",
        "in VRF t#",
        "M# deny",
    ),
    "lite-redist": Mistake(LITE, {"redistribute connected;": ""}, "not-originated", "in VRF t#", IPV4),
    "no-import": Mistake(LEAKED, {"import vrf t#;": ""}, "expected-reachable", "is in VRF t#", IPV4, by_rule=True),
    "l2-vni": Mistake(STRETCHED, {"id 1#": "id 9#"}, "vni-mismatch", "VNI 9#", "id 9#"),
    "l2-down": Mistake(STRETCHED, {"ip link set vni# up;": ""}, "link-down", "VNI 1#", "vni#"),
    "l2-unbridged": Mistake(STRETCHED, {"ip link set vni# master br#;": ""}, "wrong-bridge", "VNI 1#", "vni#"),
    "l2-port": Mistake(
        STRETCHED, {"; ip link set p# master br#": "; ip link set p# up"}, "wrong-bridge", "in no bridge", "p#"
    ),
    "l2-local": Mistake(STRETCHED, {"local VTEP": "local 10.0.9.#"}, "vtep-mismatch", "10.0.9.#", "local 10.0.9.#"),
    "l2-udp-port": Mistake(
        STRETCHED, {" dstport 4789": " dstport 8472"}, "vtep-mismatch", "UDP port 8472", "dstport 8472"
    ),
    "l2-target": on_own_leaf(
        STRETCHED,
        {"advertise-all-vni;": "advertise-all-vni; vni 1#; route-target import 1:1; exit-vni;"},
        "route-target-mismatch",
        "imports only 1:1",
        "import 1:1",
    ),
    "host-tag": Mistake(
        TRUNK, {"tagged type vlan id 10": "tagged type vlan id 20"}, "vlan-mismatch", "sends VLAN 20", "id 20", "host"
    ),
    "port-vlan": Mistake(TRUNK, {"bridge vlan add dev p# vid 10;": ""}, "vlan-mismatch", "sends VLAN 10", "p#"),
    "self-vlan": Mistake(
        TRUNK, {"bridge vlan add dev br# vid 10 self;": ""}, "vlan-mismatch", "not itself in VLAN 10", "br#"
    ),
    "access-vlan": Mistake(ACCESS, {"p# vid 10": "p# vid 20"}, "vlan-mismatch", "VLAN 20", "p# vid 20"),
    "still-tagged": Mistake(ACCESS, {"pvid untagged": "pvid"}, "vlan-mismatch", "back tagged", "vid 10 pvid"),
    "host-unbonded": Mistake(
        BONDED, {BONDED.host: ROUTED_HOST.replace("eth1", "eth2")}, "bond-mismatch", "in no bond", "type bond"
    ),
    "bond-mode": Mistake(
        BONDED,
        {"bond0 type bond mode 802.3ad lacp_rate fast": "bond0 type bond mode balance-xor"},
        "bond-mismatch",
        "speaks LACP",
        "balance-xor",
        "host",
    ),
    "no-all-vni": on_own_leaf(ROUTED, {"advertise-all-vni;": ""}, "not-originated", "`advertise-all-vni`", EVPN),
    "l2-no-all-vni": on_own_leaf(STRETCHED, {"advertise-all-vni;": ""}, "not-originated", "`advertise-all-vni`", EVPN),
    "not-activated": on_own_leaf(STRETCHED, {"neighbor eth1 activate;": ""}, "family-not-negotiated", "EVPN", EVPN),
    "spine-filter": on_own_leaf(
        ROUTED,
        {f"{FROM_SPINE}; {END}; exit": f"{FROM_SPINE}; neighbor PORT route-map M# in; {END}{DENY}"},
        "route-filtered",
        "the EVPN route",
        "M# deny",
        "spine",
    ),
    "type-filter": on_own_leaf(
        STRETCHED,
        {f"{FROM_SPINE}; {END}; exit": f"{FROM_SPINE}; neighbor PORT route-map M# in; {END}{DENY_TYPE_3}"},
        "route-filtered",
        "route-type multicast",
        "M# deny",
        "spine",
    ),
    "next-hop": on_own_leaf(
        ROUTED,
        {FROM_SPINE: f"{FROM_SPINE}; neighbor PORT next-hop-self"},
        "vtep-mismatch",
        "next hop",
        "next-hop-self",
        "spine",
    ),
    "no-vtep-route": on_own_leaf(ROUTED, {"network VTEP/32;": ""}, "not-originated", "VXLAN tunnel to", IPV4),
    "l2-no-vtep": on_own_leaf(STRETCHED, {"network VTEP/32;": ""}, "not-originated", "VXLAN tunnel to", IPV4),
    "vtep-discarded": on_own_leaf(
        STRETCHED,
        {"router bgp 65000": "ip route VTEP/32 blackhole; router bgp 65000"},
        "discard-route",
        "VXLAN tunnel to",
        "blackhole",
        "spine",
    ),
    "no-map": on_own_leaf(
        SHARED_DEVICE, {"bridge vlan add dev vni# vid 10 tunnel_info id 1#;": ""}, "vni-mismatch", "has no VNI", "vni#"
    ),
}
# FRR 8.4 knows no device for all VNIs, and its prefix lists match no EVPN route.
NEEDS_FRR_10 = {"no-map", "spine-filter"}


def write_lab(folder, repaired, names):
    """Writes the lab, and returns its lab file."""
    configs, commands, links, leaves, rules = defaultdict(list), defaultdict(list), [], [], []

    def fill(text, leaf, number=0, side=0, edits=()):
        for old, new in dict(edits).items():
            text = text.replace(old, new)
        index = leaves.index(leaf) + 1
        words = {"VTEP": f"10.0.0.{index}", "ASN": 65000 + index, "PORT": f"e{index}", "#": number, "%": side}
        words["OTHER"] = 3 - side
        for word, value in words.items():
            text = text.replace(word, str(value))
        return [line.strip() for line in text.split(";") if line.strip()]

    def add_leaf(leaf, number=0, edits=()):
        leaves.append(leaf)
        links.append([f"spine:e{len(leaves)}", f"{leaf}:eth1"])
        configs[leaf] += fill(UNDERLAY, leaf, number, edits=edits)
        session = f"router bgp 65000; neighbor PORT interface remote-as external; {EVPN}; {FROM_SPINE}; {END}; exit"
        configs["spine"] += fill(session, leaf, number, edits=edits)

    configs["spine"] += ["interface lo", "ip address 10.0.0.250/32", "router bgp 65000", "bgp router-id 10.0.0.250"]
    configs["spine"] += [IPV4, "network 10.0.0.250/32", END, "exit"]
    add_leaf("near")
    add_leaf("far")
    for name in names:
        mistake, number = MISTAKES[name], number_of(name)
        edits, near = {} if repaired else mistake.edits, "near"
        if mistake.design is SHARED_DEVICE:  # It would take the frames of the other tenants' devices.
            add_leaf(near := f"{name}-near")
        if mistake.own_leaf:
            add_leaf(node_of(name, "leaf"), number, edits)
        if mistake.design.joined:
            links.append([f"{leaf}:x{number}" for leaf in (near, node_of(name, "leaf"))])
        if mistake.by_rule:
            rules += ({"reachable": {"from": f"{name}-{a}", "to": f"{name}-{b}"}} for a, b in ("12", "21"))
        for side, leaf, changes in ((1, near, {}), (2, node_of(name, "leaf"), edits)):
            design, host = mistake.design, f"{name}-{side}"
            configs[leaf] += fill(design.config, leaf, number, side, changes)
            commands[leaf] += fill(design.leaf, leaf, number, side, changes)
            commands[host] += fill(design.host, leaf, number, side, changes)
            for cable in fill(";".join(design.cables), leaf, number):
                links.append([f"{node}:{port}" for node, port in zip((leaf, host), cable.split(), strict=True)])
    (folder / "daemons").write_text("bgpd=yes\n")
    nodes = {node: {"kind": "linux", "image": "alpine:3", "exec": lines} for node, lines in commands.items()}
    for node, lines in configs.items():
        (folder / f"{node}.conf").write_text("\n".join(["frr defaults datacenter", "ipv6 forwarding", *lines, ""]))
        binds = ["daemons:/etc/frr/daemons", f"{node}.conf:/etc/frr/frr.conf"]
        nodes[node] = {"kind": "linux", "image": "quay.io/frrouting/frr:latest", "binds": binds, "exec": commands[node]}
    cables = [{"endpoints": link, **({} if link[0].startswith("spine") else {"mtu": 1500})} for link in links]
    topology = {"name": "overlay-mistakes", "topology": {"nodes": nodes, "links": cables}}
    (folder / "lab.clab.yml").write_text(yaml.safe_dump(topology, width=200))
    settings = {"version": 1, "name": "overlay-mistakes", "topology": "lab.clab.yml", "probes": {"flows": 4 * repaired}}
    (folder / "lab.yml").write_text(yaml.safe_dump(settings | ({"expect": rules} if rules else {})))
    return folder / "lab.yml"


def number_of(name):
    return 10 + list(MISTAKES).index(name)


def node_of(name, role):
    own = f"{name}-leaf" if MISTAKES[name].own_leaf else "far"
    return {"leaf": own, "host": f"{name}-2", "spine": "spine"}[role]


def findings_in(folder, repaired, names, frr):
    """The failures and errors of the check that follows traffic. With all repaired, those of every check."""
    (step,) = judge(record(write_lab(folder, repaired, names), frr or "host")).scenarios[0].steps
    checks = (each for each in step.checks if repaired or each.name in ("black-holes", "expectations", "observation"))
    return [each for check in checks for each in check.findings if each.severity != "warning"]


def assert_named(name, findings):
    """The tenant's traffic is in exactly one finding, which names the mistake and no node of another tenant."""
    mistake, number = MISTAKES[name], str(number_of(name))
    own = [each for each in findings if any(prefix.startswith(f"10.{number}.") for prefix in each.prefixes)]
    own = [each for each in own if each.code == mistake.code][-1:] if mistake.by_rule else own
    assert [each.code for each in own] == [mistake.code], [finding_text(each) for each in own]
    (finding,) = own
    assert mistake.says.replace("#", number) in finding.cause, finding.cause
    blamed = [each.text for each in finding.locations if each.node == node_of(name, mistake.at)]
    assert any(mistake.line.replace("#", number) in each for each in blamed), finding.locations
    assert all(each.disputed for each in finding.locations if each.node != node_of(name, mistake.at)), finding.locations
