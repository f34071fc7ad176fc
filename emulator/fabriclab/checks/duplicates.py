"""Addresses and subnets that one tenant has in two places. Different tenants may have the same ones."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from ..analysis.endpoints import DefaultIntent
from ..analysis.forwarding.prefixes import Address, Network, parse_network
from ..analysis.intent.addresses import InterfaceAddress, Use, kernel_addresses, ports_under
from ..analysis.intent.devices import footing
from ..analysis.intent.tenancy import Tenancy
from ..common.text import listed
from ..model.fabric import NodeKind, Port
from ..model.intent import Endpoint
from ..model.result import Finding, Severity
from .causes.addresses import colliding
from .causes.lines import either, exec_lines
from .context import StepContext

_Gateways = dict[Port, InterfaceAddress]


def duplicate_addresses(context: StepContext, tenancy: Tenancy) -> Iterator[Finding]:
    fabric = context.intent.fabric
    declared: dict[str, list[Endpoint]] = defaultdict(list)
    for each in context.endpoints if context.intent.endpoints is not None else ():
        declared[each.node].append(each)

    def declaring(node: str, ip: Address) -> list[Endpoint]:
        return [each for each in declared[node] if any(ip in parse_network(prefix) for prefix in each.prefixes)]

    def tenants_of(node: str, interface: str, ip: Address) -> set[str]:
        own = tenancy.attachments.get(node, ())
        found = {name for each in own if each.interface == interface for name in each.tenants}
        if named := {each.tenant for each in declaring(node, ip)}:
            return named & found or named
        if found or node in tenancy.managed or tenancy.vrf_of(node, interface) in tenancy.management:
            return found
        return {name for each in own for name in each.tenants} or {""}

    ports: dict[tuple[str, Address], dict[str, tuple[Port, InterfaceAddress]]] = defaultdict(dict)
    for name, state in context.snapshot.nodes.items():
        is_host = fabric.nodes[name].kind is NodeKind.HOST
        for interface, address in (
            kernel_addresses(name, state, fabric) if is_host or name in tenancy.attachments else ()
        ):
            for tenant in (
                tenants_of(name, interface, address.ip) if ports_under(name, interface, state, fabric) else ()
            ):
                if is_host or tenant:
                    ports[tenant, address.ip][name] = Port(name, interface), address
    for (tenant, ip), holders in ports.items():
        if len(holders) > 1 and not all(declaring(name, ip) for name in holders):
            advice = "renumber one; for anycast, put the address on `lo`, or declare it in `endpoints` for each"
            yield Finding(
                "duplicate-address",
                Severity.FAILURE,
                tuple(holders),
                f"{listed(port for port, _ in holders.values())} have the same address, {ip}{_inside(tenant)}",
                cause="traffic and replies for one of them go to the other",
                advice=advice
                + "; if they are meant to be in different tenants, give each a `tenant` there" * ("/" in tenant),
                prefixes=(str(parse_network(str(ip))),),
                locations=colliding(context, dict(holders.values())),
            )


def duplicate_subnets(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """Two gateways may serve one rack. Two racks with one subnet each get a part of the traffic for both."""
    for (tenant, subnet), ports in _racks(derived).items():
        if len({port.node for port in ports}) < 2:
            continue
        vnis = {port: derived.tenancy.vni_under(port) for port in ports}
        if len(set(vnis.values())) == 1 and None not in vnis.values():
            continue
        segments = {port: {port.node} | derived.graph.segment_of(port) for port in ports}
        # An access switch below the leaves is in their VNI.
        for port in (each for each in ports if not vnis[each] and each.node not in derived.tenancy.vteps):
            vnis[port] = next((vnis[each] for each in ports if vnis[each] and each.node in segments[port]), None)
        pairs = [(a, b) for a, b in combinations(ports, 2) if a.node != b.node and not (vnis[a] and vnis[a] == vnis[b])]
        apart = [port for a, b in pairs if not segments[a] & segments[b] for port in (a, b)]
        same = [(a, b) for a, b in pairs if ports[a] == ports[b] and b.node in segments[a]]
        if apart and any(vnis.values()) and all(_is_on_a_bridge(context, port) for port in ports):
            yield _not_stretched(context, f"{subnet}{_inside(tenant)}", vnis, str(subnet))
            continue
        if apart:
            message = f"{listed(apart)} serve the same subnet, {subnet}{_inside(tenant)}, and are not on one segment"
        elif clash := [port for pair in same if not _is_anycast(context, *pair) for port in pair]:
            message = f"{listed(clash)} have the same address, {ports[clash[0]].ip}, on one segment"
        else:
            continue
        yield Finding(
            "duplicate-address",
            Severity.FAILURE,
            tuple(dict.fromkeys(port.node for port in ports)),
            message,
            cause="traffic for the servers behind one of them also goes to the other",
            advice="renumber one; for anycast, put the prefix on `lo`, or declare it in `endpoints` for each",
            prefixes=(str(subnet),),
            locations=colliding(context, ports),
        )


def hijacked_prefixes(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """A router that a rollout adds originates another's rack or loopback, or a part of it.

    By itself, the changed lab would count that as anycast or as a longer prefix, and so as delivered.
    """
    started = context.recording.baseline.snapshot.nodes
    routers = [each for each in derived.members.values() if not each.addresses]
    if context.record.step.staged or not (new := [each for each in routers if each.home.node not in started]):
        return
    devices = (each for state in context.snapshot.nodes.values() for each in state.kernel.interfaces.values())
    shared = {parse_network(each.vxlan.local) for each in devices if each.vxlan and each.vxlan.local}
    owners: dict[tuple[str, Network], list[str]] = defaultdict(list)
    for member in (each for each in routers if each.home.node in started):
        for prefix, each in member.prefixes.items():
            if each.scope and each.use in (Use.RACK, Use.LOOPBACK) and parse_network(prefix) not in shared:
                owners[member.home.tenant, parse_network(prefix)].append(member.home.node)
    racks = _racks(derived)
    for (name, _, tenant), prefix in ((x.home, p) for x in new for p, each in x.prefixes.items() if each.scope):
        network = parse_network(prefix)
        around = (network.supernet(new_prefix=length) for length in range(network.prefixlen, 0, -1))
        if not (taken := next((each for each in around if (tenant, each) in owners), None)):
            continue
        held = owners[tenant, taken]
        # `duplicate_subnets` judges a further gateway of a rack. A prefix with several owners was anycast before.
        is_gateway = any(port.node == name for port in racks.get((tenant, taken), ()))
        if is_gateway or (taken == network and held[1:] and (tenant, taken) not in racks):
            continue
        what = "which" if taken == network else f"a part of {taken}, which"
        yield Finding(
            "hijacked-prefix",
            Severity.FAILURE,
            (name, *held),
            f"the new router {name} originates {prefix}{_inside(tenant)}, {what} belongs to {listed(held)}",
            cause=f"traffic that went to {listed(held)} now goes to {name}",
            advice=f"correct the prefix on {name}; if it is meant to be so, waive this or declare `endpoints`",
            prefixes=(prefix,),
        )


def _racks(derived: DefaultIntent) -> dict[tuple[str, Network], _Gateways]:
    """The gateways of each rack that its tenant must reach."""
    racks: dict[tuple[str, Network], _Gateways] = defaultdict(dict)
    for name, own in derived.origination.scopes.items():
        for each, scope in own.items():
            if scope and each.use is Use.RACK and each.interface != "lo":
                for tenant in derived.tenancy.outside.get(name, ("",)):
                    racks[tenant, each.address.network][Port(name, each.interface)] = each.address
    for member in derived.members.values():
        name, vrf, tenant = member.home
        for each in derived.origination.in_vrfs.get((name, vrf), ()):
            meant = member.prefixes.get(str(each.address.network))
            if meant and meant.scope and each.use is Use.RACK and each.interface != vrf:
                racks[tenant, each.address.network][Port(name, each.interface)] = each.address
    return racks


def _not_stretched(context: StepContext, subnet: str, vnis: dict[Port, int | None], prefix: str) -> Finding:
    by_vni: dict[int | None, list[Port]] = defaultdict(list)
    for port, vni in vnis.items():
        by_vni[vni].append(port)
    sides = (
        f"{listed(ports)} {'are' if ports[1:] else 'is'} in {f'VNI {vni}' if vni else 'no VNI'}"
        for vni, ports in by_vni.items()
    )
    lines = (exec_lines(context.snapshot, ports[0].node, "id", str(vni)) for vni, ports in by_vni.items() if vni)
    return Finding(
        "split-subnet",
        Severity.FAILURE,
        tuple(dict.fromkeys(port.node for port in vnis)),
        f"the gateways of {subnet} are not on one segment",
        cause="; ".join(sides),
        advice="map the subnet's VLAN or bridge to the same VNI on each",
        prefixes=(prefix,),
        locations=either(*lines) if None not in by_vni else (),
    )


def _is_on_a_bridge(context: StepContext, port: Port) -> bool:
    kernel = context.baseline.nodes[port.node].kernel
    device = kernel.interfaces.get(footing(kernel, port.interface).device)
    return device is not None and device.kind == "bridge"


def _is_anycast(context: StepContext, *ports: Port) -> bool:
    """Gateways with one address are one to their hosts if they also have one MAC address."""
    macs = {context.baseline.nodes[port.node].kernel.macs.get(port.interface) for port in ports}
    return len(macs) == 1 and None not in macs


def _inside(tenant: str) -> str:
    return f" in tenant {tenant}" if tenant else ""
