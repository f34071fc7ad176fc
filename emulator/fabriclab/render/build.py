"""From a design and a policy to the topology that runs and the intent that it is held to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from ..model.design import Design
from ..model.errors import SettingError
from ..model.fabric import Fabric, Node, NodeKind
from ..model.intent import HardwareBudget, Injector, Intent, Ucmp
from ..model.schema import suggestion
from ..model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, NodeFile, NodeSpec, Topology
from ..resources import POLICIES
from .exabgp import attach_injector
from .peering import neighbors_of
from .policy import Policy
from .router import RouterView, router_views
from .scale import CAPACITY_LEVELS, MEGABIT, choose_ucmp
from .summaries import Summaries
from .templates import Templates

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


def build(design: Design, policy: Policy, injectors: Sequence[Injector], folder: Path) -> tuple[Topology, Intent]:
    """`folder` holds the lab file. A `SettingError`'s keys are relative to `policy:`."""
    summaries = Summaries(design, policy.aggregation)
    neighbors = {name: neighbors_of(name, design.fabric, summaries.towards(name)) for name in design.routers}
    ucmp = choose_ucmp(design, policy, neighbors, injectors)
    routers = {router.name: router for router in router_views(design, policy, summaries, neighbors)}
    templates = _templates(design, policy, ucmp, folder)
    nodes = {name: _node(router, templates) for name, router in routers.items()}
    topology = Topology(design.name, nodes, design.fabric.links)
    for injector in injectors:
        topology = _with_injector(topology, injector, ucmp, routers, templates)
    # Last, so that a user's text overrides everything else.
    nodes = {
        name: _appended(node, templates.render("added.j2", routers[name])) if name in routers else node
        for name, node in topology.nodes.items()
    }
    injector_nodes = {each.name: Node(each.name, NodeKind.INJECTOR) for each in injectors}
    intent = Intent(
        fabric=Fabric(design.fabric.nodes | injector_nodes, topology.links),
        endpoints=design.endpoints,
        isolated=design.isolated,
        announcements=tuple(route for injector in injectors for route in injector.announcements),
        aggregates=summaries.aggregates(),
        ucmp=ucmp,
        domains=design.domains,
        detours=design.detours,
        hardware=_budgets(design, policy),
    )
    return replace(topology, nodes={name: replace(node, sysctls=_SYSCTLS) for name, node in nodes.items()}), intent


def _templates(design: Design, policy: Policy, ucmp: Ucmp, folder: Path) -> Templates:
    wanted = policy.aggregation
    if ucmp.rule == "none" and (wanted.min_capacity or wanted.bandwidth == "surviving"):
        raise SettingError("the controller reads capacity from link bandwidth, so it needs UCMP", "ucmp")
    return Templates(
        folder / policy.templates if policy.templates else None,
        {*design.routers, *_roles(design)},
        policy=policy,
        ucmp=ucmp.rule,
        megabit=ucmp.scale * MEGABIT,
        levels=CAPACITY_LEVELS,
        versions=design.ip_versions,
    )


def _node(router: RouterView, templates: Templates) -> NodeSpec:
    contents = {
        FRR_CONF: templates.render("frr.conf.j2", router),
        FRR_DAEMONS: templates.render("daemons.j2", router),
        "/etc/frr/vtysh.conf": b"service integrated-vtysh-config\n",
    }
    if router.controlled:
        contents[EXABGP_CONF] = templates.render("exabgp.conf.j2", router)
        contents["/etc/exabgp/controller.py"] = (POLICIES / "controller.py").read_bytes()
    files = {path: NodeFile(content, f"{router.name}/{PurePath(path).name}") for path, content in contents.items()}
    return NodeSpec(router.name, NodeKind.ROUTER, files=files)


def _with_injector(
    topology: Topology, injector: Injector, ucmp: Ucmp, routers: dict[str, RouterView], templates: Templates
) -> Topology:
    topology, ports = attach_injector(topology, injector, ucmp.scale)
    attached = {
        name: _appended(topology.nodes[name], templates.render("injector.j2", routers[name], interface=port.interface))
        for name, port in ports.items()
    }
    return replace(topology, nodes=topology.nodes | attached)


def _appended(node: NodeSpec, text: bytes) -> NodeSpec:
    config = node.files[FRR_CONF]
    return replace(node, files=node.files | {FRR_CONF: replace(config, content=config.content + text)})


def _budgets(design: Design, policy: Policy) -> tuple[HardwareBudget, ...]:
    roles = _roles(design)
    for role in policy.hardware:
        if role not in roles:
            raise SettingError(f"no role is called {role!r}; {suggestion(role, roles)}", "hardware", role)
    return tuple(HardwareBudget(role, **limits.model_dump()) for role, limits in policy.hardware.items())


def _roles(design: Design) -> list[str]:
    return sorted({node.role for node in design.fabric.nodes.values() if node.role})
