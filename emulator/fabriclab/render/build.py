"""Turns a design and a policy into the topology that runs, and the intent that it is checked against."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from ..model.design import Design
from ..model.errors import SettingError
from ..model.fabric import Fabric, Node, NodeKind
from ..model.intent import ALL_TENANTS, Injector, Intent, Ucmp
from ..model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile, NodeSpec, Topology
from ..resources import IMAGES, POLICIES
from .exabgp import attach_injector
from .policy import Policy
from .reduction import Reduced
from .router import RouterView, neighbors_of, router_views
from .scale import CAPACITY_LEVELS, MEGABIT, check_speeds, choose_ucmp
from .stand_in import attach_stand_in
from .summaries import Summaries
from .templates import Templates
from .tenants import device_commands

_SYSCTLS = {
    "net.ipv4.ip_forward": "1",
    "net.ipv6.conf.all.forwarding": "1",
    "net.ipv6.conf.default.accept_dad": "0",
    # Otherwise a next hop without carrier gets traffic until zebra rewrites the route.
    **{
        f"net.{family}.conf.{interfaces}.ignore_routes_with_linkdown": "1"
        for family in ("ipv4", "ipv6")
        for interfaces in ("all", "default")
    },
    # Hash on addresses, protocol and ports.
    **{
        f"net.{family}.fib_multipath_hash_{key}": value
        for family in ("ipv4", "ipv6")
        for key, value in (("policy", "3"), ("fields", "55"))
    },
}


def build(
    design: Design, policy: Policy, injectors: Sequence[Injector], folder: Path, reduced: Reduced | None = None
) -> tuple[Topology, Intent]:
    """Builds the topology and the intent. `folder` holds the lab file.

    A `SettingError`'s keys are relative to `policy:`. A reduced lab keeps the numbering and the bandwidth scale of its
    whole design, and is refused if the whole design would be.
    """
    summaries = Summaries(design, policy.aggregation)
    neighbors = {name: neighbors_of(name, design.fabric, summaries.towards(name)) for name in design.routers}
    ucmp = choose_ucmp(design, policy, neighbors, injectors)
    routers = router_views(design, policy, summaries, neighbors, {name for each in injectors for name in each.attach})
    templates = _templates(design, policy, ucmp, injectors, folder)
    intent = Intent(
        fabric=design.fabric,
        endpoints=design.endpoints,
        isolated=design.isolated,
        isolated_tenants=((ALL_TENANTS,),) if design.tenants else (),
        announcements=tuple(route for injector in injectors for route in injector.announcements),
        aggregates=summaries.aggregates(),
        ucmp=ucmp,
        domains=design.domains,
        detours=design.detours,
        reserved=summaries.reserved(),
    )
    if reduced:
        topology = _reduced_topology(design.name, reduced, routers, summaries, templates, ucmp)
        intent = reduced.intent(intent)
    else:
        topology = Topology(design.name, {each.name: _node(each, templates) for each in routers}, design.fabric.links)
    for injector in injectors:
        topology = attach_injector(topology, _with_policy(injector), ucmp.scale)
    injector_nodes = {each.name: Node(each.name, NodeKind.INJECTOR) for each in injectors}
    fabric = Fabric(intent.fabric.nodes | injector_nodes, topology.links)
    nodes = {name: replace(node, sysctls=_SYSCTLS) for name, node in topology.nodes.items()}
    return replace(topology, nodes=nodes), replace(intent, fabric=fabric)


def _reduced_topology(
    name: str, reduced: Reduced, routers: list[RouterView], summaries: Summaries, templates: Templates, ucmp: Ucmp
) -> Topology:
    fabric, nodes = reduced.fabric, {}
    check_speeds(fabric, ucmp)
    for router in routers:
        if router.name in fabric.nodes:
            neighbors = neighbors_of(router.name, fabric, summaries.towards(router.name))
            nodes[router.name] = _node(replace(router, neighbors=neighbors), templates)
        else:
            _require_bundled_policy(router, templates)
    topology, by_name = Topology(name, nodes, fabric.links), {router.name: router for router in routers}
    for stand_in in reduced.stand_ins:
        topology = attach_stand_in(topology, stand_in, by_name, ucmp)
    return topology


def _require_bundled_policy(router: RouterView, templates: Templates) -> None:
    changes = {"states": router.state != "live", "add": router.added, "templates": templates.replaces_any_for(router)}
    for key in (key for key, changed in changes.items() if changed):
        raise SettingError(
            f"this applies to {router.name}, which is stood in for, and a stand-in follows only the bundled policy; "
            "keep it to real routers, or name more under `real`",
            key,
        )


def _templates(design: Design, policy: Policy, ucmp: Ucmp, injectors: Sequence[Injector], folder: Path) -> Templates:
    wanted = policy.aggregation
    if ucmp.rule == "none" and (wanted.min_capacity or wanted.bandwidth == "surviving"):
        raise SettingError("the controller reads capacity from link bandwidth, so it needs UCMP", "ucmp")
    return Templates(
        folder / policy.templates if policy.templates else None,
        {*design.routers, *(node.role for node in design.fabric.nodes.values() if node.role)},
        policy=policy,
        ucmp=ucmp.rule,
        megabit=ucmp.scale * MEGABIT,
        levels=CAPACITY_LEVELS,
        versions=design.ip_versions,
        max_prefixes=policy.max_prefixes or _default_max_prefixes(design, policy, injectors),
    )


def _default_max_prefixes(design: Design, policy: Policy, injectors: Sequence[Injector]) -> int:
    """Twice what can cross a long-haul link with every pod exposed, up to the next thousand."""
    racks = {prefix for router in design.routers.values() for prefix in router.originates}
    own = racks if policy.aggregation.mode == "none" else {summary.prefix for summary in design.summaries}
    injected = {route.prefix for injector in injectors for route in injector.announcements}
    return (2 * (len(own) // len(design.ip_versions) + len(injected)) // 1000 + 1) * 1000


def _node(router: RouterView, templates: Templates) -> NodeSpec:
    contents = {
        FRR_CONF: templates.render("frr.conf.j2", router),
        FRR_DAEMONS: templates.render("daemons.j2", router),
        "/etc/frr/vtysh.conf": b"service integrated-vtysh-config\n",
    }
    if router.controlled:
        contents[EXABGP_CONF] = templates.render("exabgp.conf.j2", router)
        contents["/etc/exabgp/controller.py"] = (POLICIES / "controller.py").read_bytes()
        contents["/etc/exabgp/exabgp_agent.py"] = (IMAGES / "exabgp_agent.py").read_bytes()
    files = {path: NodeFile(content, f"{router.name}/{PurePath(path).name}") for path, content in contents.items()}
    commands = tuple(map(ExecLine, device_commands(router.vrfs, router.vtep))) if router.vrfs else ()
    return NodeSpec(router.name, NodeKind.ROUTER, files=files, exec=commands)


def _with_policy(injector: Injector) -> Injector:
    if injector.peer_group:
        return injector
    inbound, outbound = injector.route_map_in or "FROM-EXTERNAL", injector.route_map_out or "TO-EXTERNAL"
    return replace(injector, route_map_in=inbound, route_map_out=outbound)
