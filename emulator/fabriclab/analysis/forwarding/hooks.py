"""Which netfilter hooks a packet meets in a node, and which interfaces a rule sees at each.

A packet in a VRF meets some hooks twice, once with the VRF's own device in place of the real one.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Literal, NamedTuple

from ...model.firewall import Key
from ...model.kernel import Interface, KernelState, vrf_of

Path = Literal["arrival", "input", "forward", "output", "leak"]
"""`arrival` ends before the route look-up. `leak` starts where a route has handed the packet to another VRF."""

_Fact = str | frozenset[str] | None
_LOCAL, _REMOTE, _UNROUTED = frozenset({"local"}), frozenset({"unicast"}), frozenset({"unicast", "other"})


class Stage(NamedTuple):
    families: tuple[str, ...]
    """Of the tables whose chains run."""
    hook: str
    facts: tuple[tuple[str, str | frozenset[str] | None], ...]
    """What this stage says of the packet. None takes back what was known."""
    device: str = ""
    """For `ingress` and `egress`."""
    perhaps: bool = False
    """The packet may also go round it."""


Way = tuple[Stage, ...]


class Hooks:
    """Each method gives equally likely ways through the node: several if a bond chooses among its members."""

    def __init__(self, kernel: KernelState, alias: Callable[[str], str]) -> None:
        """`alias` gives one name for all the interfaces that the rules cannot tell apart."""
        self._interfaces, self._alias = kernel.interfaces, alias
        self._bridged = kernel.firewall.bridged if kernel.firewall else ()
        self._members: dict[str | None, list[str]] = {}
        for each in self._interfaces.values():
            if each.bond_active:
                self._members.setdefault(each.master, []).append(each.name)
        self._trunks = {each.parent for each in self._interfaces.values() if each.vlan is not None}
        self.routed, self.switched = cache(self._routed), cache(self._switched)

    def _routed(self, path: Path, family: str, incoming: str, outgoing: str, scope: str = "") -> tuple[Way, ...]:
        """`scope` is `link` for IPv6 link-local or multicast traffic, and `nd` for neighbour discovery."""
        receives, sends = path in ("arrival", "input", "forward"), path in ("forward", "output", "leak")
        if family in ("ip", "ip6"):
            middle = tuple(self._ip(path, family, incoming, outgoing, scope))
        else:
            middle = (self._stage((family,), path, incoming if receives else "", outgoing),)
        before = self._below(family, incoming, "ingress") if receives else [()]
        after = self._below(family, outgoing, "egress") if sends else [()]
        return tuple((*first, *middle, *last) for first, last in product(before, after))

    def _ip(self, path: Path, family: str, incoming: str, outgoing: str, scope: str) -> Iterator[Stage]:
        vrf = vrf_of(self._interfaces, outgoing if path == "output" else incoming)
        # br_netfilter runs `prerouting` in the bridge, before a VLAN interface on it has the packet.
        bridge = self._bridge_under(incoming) if family in self._bridged else None
        facts: dict[str, _Fact] = {Key.PORT_IN: None if bridge else "", Key.PORT_OUT: ""}
        facts[Key.VRF_MEMBER] = incoming if vrf and path in ("input", "forward") else ""
        if not vrf:
            facts[Key.SOURCE_TYPE] = _LOCAL if path == "output" or incoming == "lo" else _UNROUTED
            facts[Key.DESTINATION_TYPE] = {"input": _LOCAL, "arrival": _UNROUTED}.get(path, _REMOTE)

        def stage(hook: str, came: str | None, leaves: str) -> Stage:
            return self._stage((family, "inet"), hook, came, leaves, facts)

        if path in ("arrival", "input", "forward"):
            yield stage("prerouting", incoming if bridge in (None, incoming) else None, "")
            if vrf and vrf != incoming and scope != "link":
                yield stage("prerouting", vrf, "")
        if path == "input":
            yield stage("input", incoming if scope == "nd" else vrf or incoming, "")
        elif path == "forward":
            yield stage("forward", vrf or incoming, outgoing)
            yield stage("postrouting", vrf or incoming, outgoing)
        elif path != "arrival":
            if path == "output" and vrf and vrf != outgoing and not scope:
                # Connections are tracked only on the second pass.
                untracked = facts | {Key.STATE: frozenset({"untracked"})}
                yield from (
                    self._stage((family, "inet"), each, "", vrf, untracked) for each in ("output", "postrouting")
                )
            yield stage("output", "", outgoing)
            yield stage("postrouting", None if vrf or scope or path == "leak" else "", outgoing)

    def _switched(self, family: str, bridge: str, incoming: str, outgoing: str) -> tuple[Way, ...]:
        """A port is the bridge itself where the node sends or takes the frame."""
        sent, taken = incoming == bridge, outgoing == bridge
        tagged = self._may_be_tagged(incoming)
        facts: dict[str, _Fact] = {Key.BRIDGE_IN: "" if sent else bridge, Key.BRIDGE_OUT: "" if taken else bridge}
        if tagged or self._interfaces.get(bridge, Interface(bridge)).vlan_aware:
            facts[Key.ETHER_TYPE] = None
        if not taken:
            facts[Key.PACKET_TYPE] = None

        def stage(hook: str, came: str | None, leaves: str) -> Stage:
            return self._stage(("bridge",), hook, came, leaves, facts)

        def shown(hook: str, came: str | None, leaves: str, port_out: str) -> list[Stage]:
            """br_netfilter shows untagged frames to the hooks of IP, as if the bridge routed them."""
            if family not in self._bridged or (family == "arp" and hook != "forward"):
                return []
            ports: dict[str, _Fact] = {Key.PORT_IN: incoming, Key.PORT_OUT: port_out, Key.VRF_MEMBER: ""}
            if family == "arp":
                return [self._stage((family,), hook, incoming, outgoing)._replace(perhaps=tagged)]
            ports[Key.PACKET_TYPE] = None
            return [self._stage((family, "inet"), hook, came, leaves, ports)._replace(perhaps=tagged)]

        if sent:
            middle = [] if taken else [stage("output", "", outgoing), stage("postrouting", None, outgoing)]
        elif taken:
            middle = [stage("prerouting", incoming, ""), stage("input", incoming, "")]
        else:
            middle = [stage("prerouting", incoming, ""), *shown("prerouting", bridge, "", "")]
            middle += [*shown("forward", bridge, bridge, outgoing), stage("forward", incoming, outgoing)]
            middle += [stage("postrouting", None, outgoing), *shown("postrouting", None, bridge, outgoing)]
        before = [()] if sent else self._below(family, incoming, "ingress")
        after = [()] if taken else self._below(family, outgoing, "egress")
        return tuple((*first, *middle, *last) for first, last in product(before, after))

    def _below(self, family: str, name: str, hook: str) -> list[Way]:
        """The hooks of an interface and of those under it, down to a cable, a tunnel or a bridge."""
        interface, arrives = self._interfaces.get(name, Interface(name)), hook == "ingress"
        facts: dict[str, _Fact] = {Key.ETHER_TYPE: None} if self._may_be_tagged(name) else {}
        families = ("netdev", "inet") if family in ("ip", "ip6") else ("netdev",)
        own = self._stage(families, hook, name if arrives else None, "" if arrives else name, facts)
        own = own._replace(device=self._alias(name))
        is_stacked = interface.parent and interface.kind in ("vlan", "macvlan")
        lower = [interface.parent or ""] if is_stacked else self._members.get(name, [])
        ways = [way for each in lower for way in self._below(family, each, hook)] or [()]
        return list(dict.fromkeys((*way, own) if arrives else (own, *way) for way in ways))

    def _bridge_under(self, name: str) -> str | None:
        interface = self._interfaces.get(name)
        if interface and interface.parent and interface.kind in ("vlan", "macvlan"):
            return self._bridge_under(interface.parent)
        return name if interface and interface.kind == "bridge" else None

    def _may_be_tagged(self, name: str) -> bool:
        interface = self._interfaces.get(name, Interface(name))
        if interface.bond_active and interface.master:
            return self._may_be_tagged(interface.master)
        if interface.bridging and interface.bridging.vlans:
            return not interface.vxlan and set(interface.bridging.vlans) != set(interface.bridging.untagged)
        return name in self._trunks or (interface.master is not None and interface.master in self._trunks)

    def _stage(
        self, families: tuple[str, ...], hook: str, came: str | None, leaves: str, more: dict[str, _Fact] | None = None
    ) -> Stage:
        facts = {Key.INCOMING: came, Key.OUTGOING: leaves, **(more or {})}
        named = ((key, self._alias(fact) if isinstance(fact, str) else fact) for key, fact in facts.items())
        return Stage(families, hook, tuple(named))
