"""The optional parts of Linux that a lab may need: finding which it asks for, and trying whether a kernel has them."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..model.fabric import NodeKind
from ..model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, NodeSpec, Topology
from . import processes

SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
NFTABLES, MACSEC, NETEM = "nftables", "MACsec", "netem"

_TRIAL_S = 120.0
_LACKS = re.compile(
    r"Unknown device type|not supported|kind is unknown|Table does not exist|missing kernel module|"
    r"classifier not found|load TC action"
)
_REST = r"[^\n;|&]*?"
_ADDS_RULE = rf"(-restore\b|\s{_REST}(?<!\S)(-[AIPN]|--(append|insert|policy|new-chain))\b)"
_COMMENT = re.compile(r"""(?m)(?:^|[ \t])#(?!!)[^'"\n]*$|^[ \t]*#(?!!).*""")
# Compiling every feature's pattern would delay labs that only set addresses and routes.
_MAY_ASK = re.compile(r"type|kind|vconfig|brctl|vlan|nft|tables|netem|flower|mode")
# netlab's scripts make a management VRF only where there is an eth0, and a loopback only where there is none.
_NEVER_RUN = re.compile(r"(?ms)^if [^\n]*ip link show dev eth0; then$.*?^fi$|\bip link add lo type dummy$")
_NOT_SCRIPTS = (FRR_CONF, FRR_DAEMONS, EXABGP_CONF)


class Feature(NamedTuple):
    module: str
    """The kernel module that has it."""
    asked_by: str
    """A pattern for the commands that need it."""
    trial: str
    """A shell command that needs it."""
    common: bool = False
    """Whether `doctor` lists it."""


def _device(kind: str, module: str = "", settings: str = "", *, also: str = "", common: bool = False) -> Feature:
    ways = [
        rf"\bl(i|in|ink)?\s+(a|ad|add|replace)\s{_REST}\btype\s+['\"]?{kind}(?![\w$-])",
        rf"\bkind=['\"]{kind}['\"]",
    ]
    return Feature(module or kind, "|".join(filter(None, [*ways, also])), f"ip link add type {kind} {settings}", common)


def _tunnel(kind: str, module: str, mode: str = "") -> Feature:
    return _device(kind, module, also=rf"\btun(nel)?\s+add\s{_REST}\bmode\s+{mode or kind}\b")


FEATURES = {
    "VRF": _device("vrf", settings="table 1", common=True),
    "VLAN": _device("vlan", "8021q", "id 1", also=r"\bvconfig\s+add\b", common=True),
    "bridge": _device("bridge", also=r"\bbrctl\s+addbr\b", common=True),
    "VLAN-aware bridge": Feature(
        "bridge", r"\bvlan_filtering[\s=]+1|\bbridge\s+vlan\s+add\b", "ip link add type bridge vlan_filtering 1", True
    ),
    "bond": _device("bond", "bonding", common=True),
    "dummy": _device("dummy", common=True),
    "macvlan": _device("macvlan", common=True),
    "VXLAN": _device("vxlan", settings="id 1 dstport 4789", common=True),
    # nf_tables can be built without any address family. This module exists only where it has them.
    NFTABLES: Feature(
        "nft_reject_inet",
        r"\bnft\s+(-[a-z]+\s+)*(-f\b|--file|['\"]?(add|create|insert|replace|table)\s)|"
        rf"\b(ip6?tables-nft|ebtables|arptables){_ADDS_RULE}",
        "nft add table inet trial",
        True,
    ),
    "iptables": Feature("iptable_filter", rf"\bip6?tables{_ADDS_RULE}", "iptables -A FORWARD -p udp -j DROP", True),
    "legacy iptables": Feature("iptable_filter", rf"\bip6?tables-legacy{_ADDS_RULE}", "iptables-legacy -A FORWARD"),
    MACSEC: _device("macsec", common=True),
    NETEM: Feature("sch_netem", rf"\bqdisc\s+(add|replace)\s{_REST}\bnetem\b", "tc qdisc add dev lo root netem", True),
    "tc flower": Feature(
        "cls_flower",
        rf"\bfilter\s+(add|replace)\s{_REST}\bflower\b",
        "tc qdisc add dev lo clsact && tc filter add dev lo egress flower action drop",
    ),
    "GRE": _tunnel("gre(tap)?", "ip_gre")._replace(trial="ip link add type gre"),
    "GRE over IPv6": _tunnel("ip6gre(tap)?", "ip6_gre")._replace(trial="ip link add type ip6gre"),
    "IP in IP": _tunnel("ipip", "ipip"),
    "SIT": _tunnel("sit", "sit"),
    "IP in IPv6": _tunnel("ip6tnl", "ip6_tunnel", "(ipip6|ip6ip6)"),
    "Geneve": _device("geneve", settings="id 1 remote 192.0.2.1"),
    "WireGuard": _device("wireguard"),
    **{kind: _device(kind) for kind in ("ipvlan", "macvtap", "ifb", "team", "nlmon")},
}


def asked_for(commands: str) -> set[str]:
    """The features that the text of a script or a list of commands needs."""
    if not _MAY_ASK.search(commands):
        return set()
    text = _COMMENT.sub("", commands).replace("\\\n", " ")
    return {name for name, feature in FEATURES.items() if re.search(feature.asked_by, text)}


def needs_of(topology: Topology) -> set[str]:
    """What can be told without running anything. A script may turn out to need more."""
    texts = {text for node in topology.all_specs for text in _commands(node)}
    if setup := topology.setup:
        texts.add(setup.files[setup.script].content.decode(errors="replace"))
    bridges = {"bridge" for node in topology.all_specs if node.kind is NodeKind.BRIDGE}
    return bridges | asked_for(_NEVER_RUN.sub("", "\n".join(texts)))


def _commands(node: NodeSpec) -> Iterator[str]:
    """A node's `exec` lines, the bound files that they name, and the files that those name."""
    unread = {path: file for path, file in node.files.items() if path not in _NOT_SCRIPTS}
    texts = ["\n".join(line.command for line in node.exec)]
    for text in texts:
        yield text
        for path in [path for path in unread if posixpath.basename(path) in text]:
            texts.append(unread.pop(path).content.decode(errors="replace"))


def lacking(names: Iterable[str]) -> list[str]:
    """Those of the features that this kernel lacks, in the order of `FEATURES`."""
    wanted = set(names)
    return [name for name in FEATURES if name in wanted and has(name) is False]


def has(name: str) -> bool | None:
    """Try a feature in a throw-away namespace, which also loads its module. None if it cannot be tried."""
    trial = ["env", f"PATH={SEARCH_PATH}", "LC_ALL=C", "XTABLES_LOCKFILE=/dev/null", "unshare", "--map-root-user"]
    with suppress(OSError):
        status, said = processes.run([*trial, "--net", "sh", "-c", f"echo entered; {FEATURES[name].trial}"], _TRIAL_S)
        if said.startswith("entered") and status != 127:
            return not (status and _LACKS.search(said))
    return None
