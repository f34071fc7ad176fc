"""Traces from a node to an address, or to each address of another node."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from ipaddress import ip_address

from ...common.text import listed, suggestion
from ...model.errors import InputError
from ...model.firewall import WITH_PORTS
from ...model.intent import Endpoint, Intent
from ...model.kernel import vrf_of
from ...model.recording import Snapshot
from ...model.result import Trace
from ..endpoints import DerivedEndpoint, endpoints
from ..intent.addresses import kernel_addresses
from ..targets import parse_protocol, require_known
from .forwarding import Forwarding
from .prefixes import Address, parse_network


def trace(
    intent: Intent,
    snapshot: Snapshot,
    node: str,
    target: str,
    baseline: Snapshot | None = None,
    vrf: str | None = None,
    protocol: str | None = None,
    port: int | None = None,
) -> Trace:
    """Traces one target. To trace many in one snapshot, keep a `Forwarding` and call `trace_target`."""
    forwarding = Forwarding.of(intent, snapshot, endpoints(intent, snapshot))
    return trace_target(forwarding, intent, snapshot, baseline or snapshot, node, target, vrf, protocol, port)


def trace_target(
    forwarding: Forwarding,
    intent: Intent,
    snapshot: Snapshot,
    baseline: Snapshot,
    node: str,
    target: str,
    vrf: str | None = None,
    protocol: str | None = None,
    port: int | None = None,
) -> Trace:
    """Of a node's addresses it gives the one that fares worst, so that a whole delivery means that all are reached.

    Without a VRF, the traffic starts in the one whose tenant the target belongs to.
    """
    require_known("node", node, intent.fabric.nodes)
    trace_to = partial(forwarding.trace, node, protocol=_protocol(protocol, port), port=port or 0)
    if vrf is not None:
        state = snapshot.nodes.get(node) or baseline.nodes.get(node)
        require_known(f"VRF of {node}", vrf or "default", ["default", *(state.kernel.vrfs if state else ())])
        vrf = "" if vrf == "default" else vrf
    own = [each for each in forwarding.plan.endpoints if each.node == node and vrf in (None, each.vrf)]
    if target not in intent.fabric.nodes:
        address = _address(target, intent)
        return trace_to(address, vrf=_vrf_towards(address, own, forwarding) if vrf is None else vrf)
    known = snapshot if target in snapshot.nodes else baseline  # A node without power keeps its addresses.
    served = forwarding.plan.endpoints if known is snapshot else endpoints(intent, known)
    tenants = sorted({each.tenant for each in served if each.node == target})
    starts = {each.tenant: each.vrf for each in own} or {vrf or "": vrf or ""}
    tenant = next((each for each in tenants if each in starts), tenants[0] if tenants else None)
    start = starts.get(tenant or "", min(starts.values()))
    inside = [each for each in served if each.tenant == tenant]
    traces = [
        trace_to(str(address), vrf=start, tenant=tenant)
        for address in _addresses_of(target, node, inside, forwarding, intent, snapshot, known)
    ]
    if not traces:
        raise InputError(f"{target} has no address to trace to, except link-local ones; give an address")
    return replace(worst_trace(traces), addresses={each.address: each.delivered for each in traces})


def worst_trace(traces: Iterable[Trace]) -> Trace:
    """The one that loses most, and then the one of which least is known to arrive. Of equals, the first."""
    return min(traces, key=lambda each: (round(each.delivered + each.unknown, 9), round(each.delivered, 9)))


def _vrf_towards(address: str, own: Sequence[Endpoint], forwarding: Forwarding) -> str | None:
    """The VRF of the node's only endpoint whose tenant has the address. The default VRF goes before any other."""
    number = forwarding.plan.tree.class_of(ip_address(address))
    vrfs = sorted({each.vrf for each in own if forwarding.plan.claim(number, each.tenant)})
    if len(vrfs) > 1 and vrfs[0]:
        raise InputError(f"{address} is in the VRFs {listed(vrfs)} of {own[0].node}; choose one with --vrf")
    return vrfs[0] if vrfs else None


def _protocol(protocol: str | None, port: int | None) -> str | None:
    try:
        name = parse_protocol(protocol, port)
    except ValueError as error:
        raise InputError(str(error)) from None
    if name in WITH_PORTS and port is None:
        raise InputError(f"a trace of {name} needs a port")
    return name


def _address(text: str, intent: Intent) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        pass
    try:
        network = parse_network(text)
    except ValueError:
        looks_like_one = ":" in text or text.replace(".", "").replace("/", "").isdigit()
        advice = "write one like 10.1.0.1 or fd00:1::1" if looks_like_one else suggestion(text, intent.fabric.nodes)
        raise InputError(f"{text!r} is not an IPv4 or IPv6 address, and no node is called so; {advice}") from None
    inside = network[min(1, network.num_addresses - 1)]
    raise InputError(f"{text!r} is not an IPv4 or IPv6 address, but a prefix; did you mean {inside}?")


def _addresses_of(
    target: str,
    source: str,
    served: Sequence[Endpoint],
    forwarding: Forwarding,
    intent: Intent,
    snapshot: Snapshot,
    known: Snapshot,
) -> list[Address]:
    """An address in each prefix that the node serves. If it serves none: its loopbacks, or else its other addresses."""
    held = kernel_addresses(target, known.nodes[target], intent.fabric) if target in known.nodes else []
    vrfs = {each.vrf for each in served if each.node == target}
    held = [each for each in held if not vrfs or vrf_of(known.nodes[target].kernel.interfaces, each[0]) in vrfs]
    elsewhere = {prefix for each in served if each.node != target for prefix in each.prefixes}
    own = [prefix for each in served if each.node == target for prefix in _meant_for(source, each)]
    own += [each.prefix for each in known.conditions.announcements if each.injector == target and each.reachable]
    found: list[Address] = []
    # Anycast may be delivered by another node, and so says nothing of this one.
    for network in map(parse_network, [prefix for prefix in own if prefix not in elsewhere]):
        inside = [address.ip for _, address in held if address.ip in network]
        found += (inside or forwarding.plan.tree.addresses_across(network))[:1]
    loopbacks = [address.ip for interface, address in held if interface == "lo"]
    found = found or [each for each in loopbacks if f"{each}/{each.max_prefixlen}" not in elsewhere]
    found = found or [address.ip for _, address in held]
    sender = snapshot.nodes.get(source)
    families = {address.version for _, address in kernel_addresses(source, sender, intent.fabric)} if sender else ()
    usable = [address for address in found if address.version in families] or found
    return sorted(dict.fromkeys(usable), key=lambda address: address.version)


def _meant_for(source: str, endpoint: Endpoint) -> list[str]:
    """The endpoint's prefixes in the lab that the source must reach."""
    if not isinstance(endpoint, DerivedEndpoint):
        return list(endpoint.prefixes)
    pairs = zip(endpoint.prefixes, endpoint.exempt, strict=True)
    inside = {prefix: exempt for prefix, exempt in pairs if prefix not in endpoint.behind}
    return [prefix for prefix, exempt in inside.items() if source not in exempt] or list(inside)
