"""A lab whose links carry bonds, bridges, VLANs and VRFs, under an EVPN overlay."""

from itertools import groupby

from fabriclab.checks.context import StepContext
from fabriclab.checks.restoration import check_restoration
from fabriclab.harness.probes.client import ProbeClient
from fabriclab.model.packets import SMALL_PACKET, Burst, ProbePair
from fabriclab.model.scenario import Restore
from tests.live.harness.labs import Driver, make_lab

FLOWS = 32
LINKS = [
    "leaf1:eth1 leaf2:eth1",
    "leaf1:eth2 red1:eth1",
    "leaf1:eth3 red1:eth2",
    "leaf1:eth4 blue1:eth1",
    "leaf2:eth2 red2:eth1",
    "leaf2:eth3 blue2:eth1",
]
BRIDGED = ProbePair("red1", "10.1.0.11", "red2", "10.1.0.12")
ROUTED = ProbePair("blue1", "10.1.0.11", "blue2", "10.2.0.12")
BOND = [
    "ip link add bond0 type bond mode 802.3ad lacp_rate fast miimon 100 xmit_hash_policy layer3+4",
    *(f"ip link set {{{member}}} {change}" for member in (0, 1) for change in ("down", "master bond0")),
    "ip link set bond0 up",
]


def config(number):
    tenants = "".join(
        f"router bgp 65000 vrf {name}\n bgp router-id 10.0.0.{number}\n address-family ipv4 unicast\n"
        "  redistribute connected\n address-family l2vpn evpn\n  advertise ipv4 unicast\nexit\n"
        for name in ("red", "blue")
    )
    return f"""frr defaults datacenter
no zebra nexthop kernel enable
vrf red
 vni 100
exit-vrf
vrf blue
 vni 200
exit-vrf
router bgp 65000
 bgp router-id 10.0.0.{number}
 coalesce-time 0
 neighbor 10.9.0.{3 - number} remote-as internal
 neighbor 10.9.0.{3 - number} timers connect 1
 address-family ipv4 unicast
  network 10.0.0.{number}/32
 address-family l2vpn evpn
  neighbor 10.9.0.{3 - number} activate
  advertise-all-vni
exit
{tenants}"""


def leaf(number):
    lines = [
        f"ip address add 10.0.0.{number}/32 dev lo",
        "ip link add eth1.7 up link eth1 type vlan id 7",
        f"ip address add 10.9.0.{number}/30 dev eth1.7",
        "ip link add bridge up type bridge vlan_filtering 1",
        "ip link add red up type vrf table 100",
        "ip link add blue up type vrf table 200",
        "ip rule add priority 2000 table local",
        "ip rule delete priority 0",
        "ip nexthop add id 77 via 10.0.0.9 fdb",
    ]
    vnis = {10: "red", 100: "red", 200: "blue"}
    for vni, vrf in vnis.items():
        lines += [
            f"ip link add vni{vni} up master bridge type vxlan id {vni} local 10.0.0.{number} dstport 4789 nolearning",
            f"ip link add vlan{vni} up link bridge master {vrf} type vlan id {vni}",
        ]
    lines.append(f"ip address add 10.1.0.{number}/24 dev vlan10")
    for vni in vnis:
        lines += [
            f"bridge link set dev vni{vni} neigh_suppress on learning off",
            f"bridge vlan add dev vni{vni} vid {vni} pvid untagged",
            f"bridge vlan delete dev vni{vni} vid 1",
            f"bridge vlan add dev bridge vid {vni} self",
        ]
    return lines


COMMANDS = {
    "leaf1": [
        *leaf(1),
        *(line.format("eth2", "eth3") for line in BOND),
        "ip link set bond0 master bridge",
        "bridge vlan add dev bond0 vid 10",
        "ip link add eth4.20 up link eth4 type vlan id 20",
        "ip link add spare link eth4 type vlan id 21",
        "ip address add 10.1.0.1/24 dev eth4.20",
        "ip link set eth4.20 master blue",
        "ip address add fd00:1::1/64 dev eth4.20",
        "ip route add 172.16.0.0/16 via 10.1.0.11 vrf blue",
        "ip neighbor add 10.1.0.99 lladdr 02:00:00:00:00:99 dev eth4.20",
    ],
    "leaf2": [
        *leaf(2),
        "ip link set eth2 master bridge",
        "bridge vlan add dev eth2 vid 10 pvid untagged",
        "bridge vlan delete dev eth2 vid 1",
        "bridge link set dev eth2 isolated on",
        "bridge fdb add 02:00:00:00:00:98 dev eth2 vlan 10 master static sticky",
        "ip link set eth3 master blue",
        "ip address add 10.2.0.1/24 dev eth3",
    ],
    "red1": [
        *(line.format("eth1", "eth2") for line in BOND),
        "ip link add bond0.10 up link bond0 type vlan id 10",
        "ip address add 10.1.0.11/24 dev bond0.10",
    ],
    "blue1": [
        "ip link add eth1.20 up link eth1 type vlan id 20",
        "ip address add 10.1.0.11/24 dev eth1.20",
        "ip route add default via 10.1.0.1",
    ],
    "red2": ["ip address add 10.1.0.12/24 dev eth1"],
    "blue2": ["ip address add 10.2.0.12/24 dev eth1", "ip route add default via 10.2.0.1"],
}


def batched(lines):
    """A guest kernel starts processes slowly."""
    for program, group in groupby(lines, key=lambda line: line.split()[0]):
        quoted = " ".join(f"'{line.partition(' ')[2]}'" for line in group)
        yield f"""sh -c "printf '%s\\n' {quoted} | {program} -batch -" """.strip()


class Overlay(Driver):
    def __init__(self, folder, frr=None):
        routers = {"leaf1": config(1), "leaf2": config(2)}
        commands = {node: list(batched(lines)) for node, lines in COMMANDS.items()}
        super().__init__(make_lab(folder, LINKS, routers, ["red1", "red2", "blue1", "blue2"], commands=commands), frr)
        self.recording = self.live.recording()
        self.probes = ProbeClient(self.live, self.recording)

    def __exit__(self, *_):
        self.probes.close()
        super().__exit__()

    def send(self, pair, patient=True):
        (result,) = self.probes.send((Burst(pair, FLOWS, SMALL_PACKET, patient),), self.snapshot)
        self.observe()  # EVPN advertises the hosts that the probes have woken.
        return result

    def active(self, node):
        return {name for name, each in self.snapshot.nodes[node].kernel.interfaces.items() if each.bond_active}

    def restore(self):
        self.do(Restore())
        assert not check_restoration(StepContext(self.recording, self.first, self.observe())).findings
        for name, node in self.baseline.nodes.items():
            now = self.snapshot.nodes[name]
            assert (now.problems, now.kernel.static_neighbors) == (node.problems, node.kernel.static_neighbors)
            assert now.kernel.interfaces.keys() == node.kernel.interfaces.keys()
        assert not self.snapshot.nodes["leaf1"].kernel.interfaces["spare"].up
        assert ("bridge", 10, "02:00:00:00:00:98", "eth2") in self.snapshot.nodes["leaf2"].kernel.bridge_fdb
        assert [self.send(pair).delivered for pair in (BRIDGED, ROUTED)] == [FLOWS, FLOWS]
