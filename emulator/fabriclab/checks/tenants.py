"""Mistakes that put a host or a rack in the wrong tenant, or in one of its own, where nothing would be checked."""

from collections import defaultdict
from collections.abc import Iterator

from ..analysis.endpoints import DefaultIntent
from ..analysis.frr.routers import config_of
from ..analysis.intent.addresses import Use
from ..analysis.intent.members import Member
from ..analysis.intent.tenancy import Attachment
from ..common.text import listed, suggestion
from ..model.fabric import Port
from ..model.intent import tenant_label, tenant_named
from ..model.result import Finding, Severity
from .causes.lines import address_lines, exec_lines, lacking
from .context import StepContext

CODES = ("left-alone", "no-gateway", "outside-vrf", "tenant-unclear")


def of_derived_endpoints(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    if derived.tenancy.is_plain:
        return
    tenants: dict[str, dict[str, Member]] = defaultdict(dict)
    for name, member in derived.members.items():
        tenants[member.home.tenant][name] = member
    yield from _unclear_hosts(derived)
    yield from _outside_their_vrfs(context, derived)
    yield from _without_gateways(context, derived)
    yield from _left_alone(context, tenants, derived.tenancy.unjoined)


def of_declared_endpoints(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """A declared endpoint that an inferred tenant leaves with nobody to reach would pass whatever routing does."""
    intent, members = context.intent, defaultdict(list)
    if context.endpoints is intent.endpoints:
        return
    apart = {name for group in (*intent.isolated, *intent.isolated_tenants) for name in group}
    for stated, each in zip(intent.endpoints or (), context.endpoints, strict=True):
        members[each.tenant].append(stated)
        state, homes = context.baseline.nodes.get(each.node), derived.placement.homes(stated)
        if state and tenant_named(stated.vrf) and each.vrf not in state.kernel.vrfs:
            cause = (
                f"{each.node} has no VRF called {each.vrf!r}; {suggestion(each.vrf, [*state.kernel.vrfs, 'default'])}"
            )
            message = f"the endpoint {each.name} is declared in a VRF that does not exist"
            yield Finding("tenant-unclear", Severity.ERROR, (each.node,), message, cause=cause)
        elif len(homes) > 1:
            key = "vrf" if len({home.vrf for home in homes}) > 1 else "tenant"
            names = (tenant_label(home.vrf if key == "vrf" else home.tenant) for home in homes)
            message = f"the endpoint {each.name} fits more than one tenant"
            cause, advice = f"{each.node} has its addresses in {listed(names)}", f"give it a `{key}`"
            yield Finding("tenant-unclear", Severity.ERROR, (each.node,), message, cause=cause, advice=advice)
    for tenant, (first, *others) in members.items() if len(members) > 1 else ():
        if not others and not (first.tenant or first.vrf or {first.name, tenant, "*"} & apart):
            yield Finding(
                "left-alone",
                Severity.ERROR,
                (first.node,),
                f"the endpoint {first.name} is alone in tenant {tenant_label(tenant)}, so nothing has to reach it",
                cause=f"the others are in {listed(tenant_label(name) for name in members if name != tenant)}",
                advice="give it the `tenant` that it is meant to be in",
            )


def _unclear_hosts(derived: DefaultIntent) -> Iterator[Finding]:
    groups = defaultdict(list)
    for each in (each for own in derived.tenancy.attachments.values() for each in own if each.candidates):
        groups[each.candidates].append(Port(each.node, each.interface))
    for candidates, ports in groups.items():
        yield Finding(
            "tenant-unclear",
            Severity.ERROR,
            tuple(dict.fromkeys(port.node for port in ports)),
            f"the tenant of {listed(ports)} cannot be told",
            cause=f"{listed(map(tenant_label, candidates))} have that subnet, and none has its VLAN or VNI",
            advice="correct its VLAN, or declare `endpoints` with a `tenant` each",
        )


def _outside_their_vrfs(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    origination, snapshot = derived.origination, context.baseline
    for port, (vrf, evidence) in derived.tenancy.misplaced.items():
        if any(each.interface == port.interface for each in origination.in_vrfs.get((port.node, vrf), ())):
            yield Finding(
                "outside-vrf",
                Severity.WARNING,
                (port.node,),
                f"{port} is in the default VRF, and was checked as a part of tenant {vrf}",
                cause=evidence,
                advice=f"add `ip link set {port.interface} master {vrf}`",
                locations=lacking(exec_lines(snapshot, port.node, port.interface)),
            )
    with_racks = {vrf for (_, vrf), own in origination.in_vrfs.items() if any(each.use is Use.RACK for each in own)}
    for name, vrfs in derived.tenancy.vrfs.items():
        racks = [
            each for each in origination.addresses.get(name, ()) if each.use is Use.RACK and each.interface != "lo"
        ]
        own = origination.in_vrfs if racks else {}
        idle = sorted(
            vrf for vrf in vrfs & with_racks if not any(each.use is Use.RACK for each in own.get((name, vrf), ()))
        )
        if racks and idle and name not in derived.tenancy.attachments:
            ports = listed(Port(name, each.interface) for each in racks)
            yield Finding(
                "outside-vrf",
                Severity.WARNING,
                (name,),
                f"{ports} is in the default VRF, so its servers were not checked as a part of {listed(idle)}",
                cause=f"{name} has no servers in VRF {listed(idle)}, as other routers do",
                advice=f"if they belong there, add `ip link set {racks[0].interface} master {idle[0]}`",
                locations=lacking(exec_lines(snapshot, name, racks[0].interface)),
            )


def _without_gateways(context: StepContext, derived: DefaultIntent) -> Iterator[Finding]:
    """In a lab that routes for no host, a gateway is a leftover. Anywhere else, it is missing."""
    attachments = [each for own in derived.tenancy.attachments.values() for each in own]
    severity = Severity.FAILURE if any(each.routed for each in attachments) else Severity.WARNING
    groups = defaultdict(list)
    for each in attachments:
        for gateway in each.gateways if not each.routed and "/" in each.tenants[0] else ():
            groups[gateway, each.tenants[0]].append(each.node)
    for (gateway, subnet), names in groups.items():
        yield Finding(
            "no-gateway",
            severity,
            tuple(dict.fromkeys(names)),
            f"the gateway of {listed(names)} is {gateway}, which no router has",
            cause=f"no router has an address in {subnet}, so only the traffic within that subnet was checked",
            advice="give a router that address, or remove the route",
            locations=exec_lines(context.baseline, names[0], str(gateway)),
        )


def _left_alone(
    context: StepContext, tenants: dict[str, dict[str, Member]], unjoined: dict[str, list[Attachment]]
) -> Iterator[Finding]:
    for tenant, members in tenants.items() if len(tenants) > 1 else ():
        hosts = [name for name, each in members.items() if each.addresses]
        routers = [each.home.node for each in members.values() if not each.addresses]
        nodes = tuple(dict.fromkeys(each.home.node for each in members.values()))
        others = listed(tenant_label(name) for name in tenants if name not in (tenant, "")) or "the default one"
        if len(hosts) == 1 and (len(routers) < 2 or not tenant):
            nodes = (members[hosts[0]].home.node,)
            message = f"{nodes[0]} is the only host of tenant {tenant_label(tenant)}, so no other host has to reach it"
        elif len(routers) == 1 and any(each.addresses for each in unjoined.get(tenant, ())):
            yield _unjoined(context, unjoined[tenant])
            continue
        elif tenant and len(routers) == 1 and (not hosts or _has_a_vni(context, routers[0], tenant)):
            message = f"only {routers[0]} has tenant {tenant}, so no other router has to reach it"
        else:
            continue
        cause = f"a tenant is a subnet with no gateway, or the VRFs of one name; the lab also has {others}"
        advice = "if that is a mistake, correct the address or the VRF's name, or declare `endpoints`"
        yield Finding("left-alone", Severity.WARNING, nodes, message, cause=cause, advice=advice)


def _unjoined(context: StepContext, uplinks: list[Attachment]) -> Finding:
    held = [(Port(each.node, each.interface), address) for each in uplinks for address in each.addresses]
    nodes, subnets = tuple(dict.fromkeys(port.node for port, _ in held)), [own.network for _, own in held]
    return Finding(
        "left-alone",
        Severity.WARNING,
        nodes,
        f"{listed(nodes)} shares no subnet with the fabric, so traffic to and from its addresses was not checked",
        cause=f"{listed(port for port, _ in held)} faces a tenant's port, and no router there has {listed(subnets)}",
        advice="if its gateway is meant to be in the lab, correct the address",
        locations=tuple(line for port, own in held for line in address_lines(context.baseline, port, own)),
    )


def _has_a_vni(context: StepContext, router: str, vrf: str) -> bool:
    return any(line.vrf == vrf for line in config_of(context.baseline, router).find("vni"))
