import pytest

from fabriclab.backends import features
from fabriclab.backends.base import BackendOptions
from fabriclab.backends.guest import choice
from fabriclab.backends.guest.choice import QEMU, UML, choose_guest
from fabriclab.model.errors import FabriclabError
from fabriclab.model.fabric import NodeKind
from fabriclab.model.topology import ExecLine, NodeFile, NodeSpec, Topology


@pytest.mark.parametrize(
    ("commands", "needs"),
    [
        ("ip link add red type vrf table 10", {"VRF"}),
        ("/sbin/ip -d l a name red \\\n  type 'vrf' table 10 2>/dev/null || true", {"VRF"}),
        ("link add link eth1 name eth1.10 type vlan id 10", {"VLAN"}),
        ("ip link add br0 type bridge; ip link set br0 type bridge vlan_filtering 1", {"bridge", "VLAN-aware bridge"}),
        ("ip link add br0 type bridge vlan_filtering 0", {"bridge"}),
        ("sh -c 'ip link add b type bond mode 802.3ad && ip link add d type dummy'", {"bond", "dummy"}),
        ("ip link add gw link br0 type macvlan", {"macvlan"}),
        ("ip tunnel add t mode gre remote 10.0.0.1", {"GRE"}),
        ('netlink.link("add", ifname="red", kind="vrf")', {"VRF"}),
        ("nft -f /rules", {"nftables"}),
        ("#!/usr/sbin/nft -f\ntable inet a {}", {"nftables"}),
        ("nft 'add table inet a'", {"nftables"}),
        ("ip6tables -w -t filter -A FORWARD -j DROP", {"iptables"}),
        ("iptables-restore /rules", {"iptables"}),
        ("iptables-nft -I FORWARD -j DROP", {"nftables"}),
        ("tc qdisc add dev eth1 root netem delay 1ms", {"netem"}),
        ("ip link add red type vfr table 10", set()),
        ("ip link add red type vrfs", set()),
        ("ip link show type vrf; ip link set eth1 type bond_slave queue_id 1", set()),
        ("# ip link add red type vrf\ntrue # nft add table a", set()),
        ("apk add nftables iptables; nft list ruleset; nft flush ruleset; iptables -L -n", set()),
    ],
)
def test_commands_ask_for_features(commands, needs):
    assert features.asked_for(commands) == needs


def test_a_lab_needs_what_its_scripts_and_their_scripts_ask_for_but_not_files_that_nothing_runs():
    texts = {
        "/lab/start.sh": ". ./bonds.sh",
        "/lab/bonds.sh": "ip link add b type bond",
        "/lab/notes.txt": "ip link add red type vrf",
    }
    files = {path: NodeFile(text.encode(), path) for path, text in texts.items()}
    node = NodeSpec("a", NodeKind.HOST, files=files, exec=(ExecLine("sh /lab/start.sh"),))
    assert features.needs_of(Topology("lab", {"a": node}, ())) == {"bond"}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine whose kernel lacks only VRFs. Call it to install guests."""
    monkeypatch.setenv(choice.ROOTS, str(tmp_path))
    monkeypatch.setattr(features, "has", lambda name: name != "VRF")
    monkeypatch.setattr(choice, "program", str)
    monkeypatch.setattr(choice.platform, "machine", lambda: "x86_64")
    packages = {
        UML: {"usr/bin/linux.uml": "", "usr/lib/uml/modules/6.1/modules.dep": "net/vrf.ko: net/macsec.ko"},
        QEMU: {
            "boot/vmlinuz-6.12": "",
            "lib/modules/6.12/modules.dep": "a/vrf.ko.xz a/9p.ko.xz a/9pnet_virtio.ko a/nft_reject_inet.ko a/macsec.ko",
        },
    }

    def install(*names):
        for path, text in (file for name in names for file in packages[name].items()):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)

    return install


@pytest.mark.parametrize(
    ("kernel", "needs", "encrypted", "chosen"),
    [
        ("auto", {"nftables"}, True, None),
        ("host", {"nftables"}, False, None),
        ("auto", {"VRF"}, False, UML),
        ("auto", {"VRF"}, True, QEMU),
        ("auto", {"VRF", "nftables"}, False, QEMU),
        ("guest", set(), False, UML),
    ],
)
def test_the_fastest_kernel_that_has_everything_is_chosen(machine, kernel, needs, encrypted, chosen):
    machine(UML, QEMU)
    guest = choose_guest(BackendOptions(kernel=kernel), needs, encrypted=encrypted)
    assert (guest and guest.name) == chosen


@pytest.mark.parametrize(
    ("guests", "options", "needs", "message"),
    [
        ([], {}, {"VRF"}, "needs VRF.*no guest kernel is installed\n.*modprobe -a vrf.*install user-mode-linux"),
        ([UML], {}, {"VRF", "nftables"}, "User-Mode Linux lacks nftables\n.*modprobe -a vrf.*qemu-system-x86"),
        ([], {"kernel": "guest"}, set(), "cannot run in a guest.*\n.*install user-mode-linux"),
        ([UML], {"kernel": "host"}, {"VRF"}, "modprobe -a vrf.*leave out --kernel host"),
        ([UML], {"name": "containerlab"}, {"VRF"}, "modprobe -a vrf.*--backend netns"),
        ([UML], {"name": "containerlab", "kernel": "guest"}, set(), "needs --backend netns"),
        ([UML], {"kernel": "gest"}, set(), "choose auto, host or guest"),
    ],
)
def test_without_a_fitting_kernel_the_error_says_what_to_do(machine, guests, options, needs, message):
    machine(*guests)
    with pytest.raises(FabriclabError, match=message):
        choose_guest(BackendOptions(**options), needs)
