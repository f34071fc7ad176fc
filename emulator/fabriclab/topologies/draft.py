"""A fabric under construction. A family adds the shape; ports, numbers and addresses follow from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from ipaddress import ip_network
from itertools import product
from typing import Literal

from ..common.text import suggestion
from ..model.design import Design, Hardware, Nic, NicUse, Router, Summary
from ..model.errors import SettingError
from ..model.fabric import DEFAULT_MTU, Fabric, Link, LinkUcmp, Node, Port
from ..model.intent import Endpoint
from .addressing import FIRST_NIC_HOST, AddressPlan, asns, router_ids
from .parameters import MAX_NAME_LENGTH, FabricParameters, NodeOverride
from .tenants import with_tenants

_DEEP_BUFFER_ROLES = ("bag", "hub", "backbone")


class Draft:
    """A family adds routers, links and racks to it, and returns `finish()`."""

    def __init__(self, name: str, parameters: FabricParameters) -> None:
        self.nodes: dict[str, Node] = {}
        self.isolated: list[tuple[str, str]] = []
        self.detours: list[tuple[str, ...]] = []
        self._name = name
        self._parameters = parameters
        self._generated_names: set[str] = set()
        self._overrides: dict[str, tuple[str, NodeOverride]] = {}
        self._asn_groups: dict[str, str] = {}
        self._links: list[Link] = []
        self._ports_used: Counter[str] = Counter()
        self._racks: dict[str, list[tuple[str, int, int, NicUse]]] = {}
        self._summaries: list[tuple[str, Literal["pod", "region"], tuple[str, ...]]] = []
        self._domains: dict[str, tuple[str, ...]] = {}
        self._power_feeds: list[str] = []

    def add_router(self, node: Node, asn_group: str | None = None) -> str:
        """Returns the router's name, which the lab file may override. Routers of one `asn_group` share an ASN."""
        generated = node.name
        self._generated_names.add(generated)
        if override := self._parameters.overrides.get(generated):
            node = replace(node, name=override.name or generated)
        if node.name in self.nodes:
            renamed = generated if node.name != generated else self._overrides.get(node.name, ("",))[0]
            keys = ("overrides", renamed, "name") if renamed else ()
            raise SettingError(f"two nodes would be called {node.name!r}", *keys)
        if len(node.name) > MAX_NAME_LENGTH:
            raise SettingError(f"the node name {node.name!r} would be longer than {MAX_NAME_LENGTH} characters")
        if override:
            self._overrides[node.name] = generated, override
        self.nodes[node.name] = node
        self._asn_groups[node.name] = f"group {asn_group}" if asn_group else node.name
        return node.name

    def connect(
        self,
        first: Iterable[str],
        second: Sequence[str],
        speeds: Sequence[int],
        *,
        mtu: int = DEFAULT_MTU,
        long_haul: bool = False,
        backup: bool = False,
        delay_ms: float = 0.0,
        macsec: bool = False,
        length_m: float = 0.0,
        ucmp: LinkUcmp | None = None,
    ) -> None:
        """Join every node of one group to every node of the other, with a link for each speed in bits a second."""
        for a, b, speed in product(first, second, speeds):
            ends = self._next_port(a), self._next_port(b)
            self._links.append(Link(*ends, speed, mtu, long_haul, backup, delay_ms, macsec, length_m, ucmp=ucmp))

    def add_rack(self, node: str) -> None:
        """Give a node a prefix of its own, which makes it an endpoint."""
        self._racks.setdefault(node, [])

    def add_nic(self, node: str, server: str, index: int, speed: int, use: NicUse = "gpu") -> None:
        """Put a NIC in a node's rack. A server that is itself the node announces a host route for it."""
        self._racks.setdefault(node, []).append((server, index, speed, use))

    def summarise(self, node: str, scope: Literal["pod", "region"], towards: Iterable[str]) -> None:
        """Make the node advertise one aggregate for its pod or its region to the nodes in `towards`."""
        self._summaries.append((node, scope, tuple(towards)))

    def add_domain(self, name: str, nodes: Iterable[str], *, power_feed: bool = False) -> None:
        if name in self._domains:
            raise SettingError(f"two failure domains would be called {name!r}")
        self._domains[name] = tuple(nodes)
        if power_feed:
            self._power_feeds.append(name)

    def finish(self) -> Design:
        self._refuse_unused_overrides()
        nic_counts = {node: len(nics) for node, nics in self._racks.items()}
        plans = [AddressPlan(pool, self.nodes, nic_counts, self._overrides) for pool in self._parameters.pools.values()]
        blocks = {node: tuple(str(plan.racks[node]) for plan in plans) for node in self._racks}
        originated = {node: self._originated(node, prefixes) for node, prefixes in blocks.items()}
        asn = asns(self.nodes, self._asn_groups, self._parameters.first_asn, self._overrides)
        router_id = router_ids(self.nodes, self._overrides)
        design = Design(
            name=self._name,
            fabric=Fabric(self.nodes, tuple(self._links)),
            routers={node: Router(asn[node], router_id[node], originated.get(node, ())) for node in self.nodes},
            ip_versions=tuple(self._parameters.pools),
            endpoints=tuple(Endpoint(node, node, prefixes) for node, prefixes in originated.items()),
            summaries=tuple(summary for plan in plans for summary in self._addressed_summaries(plan)),
            isolated=tuple(self.isolated),
            domains=self._domains,
            power_feeds=tuple(self._power_feeds),
            detours=tuple(self.detours),
            nics=tuple(self._addressed_nics(blocks)),
            hardware=self._hardware(),
        )
        return with_tenants(design, self._parameters.tenants)

    def _next_port(self, node: str) -> Port:
        if node not in self.nodes:
            raise SettingError(f"the family connects {node!r}, which it has not added; {suggestion(node, self.nodes)}")
        self._ports_used[node] += 1
        return Port(node, f"eth{self._ports_used[node]}")

    def _refuse_unused_overrides(self) -> None:
        for key, override in self._parameters.overrides.items():
            if key not in self._generated_names:
                advice = suggestion(key, sorted(self._generated_names))
                raise SettingError(f"no node is called {key!r}; {advice}", "overrides", key)
            for prefix in override.prefixes:
                if (version := ip_network(prefix).version) not in self._parameters.pools:
                    raise SettingError(f"this fabric does not carry IPv{version}", "overrides", key, "prefixes")

    def _originated(self, node: str, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        hosts = [host for host, (server, *_) in enumerate(self._racks[node], FIRST_NIC_HOST) if server == node]
        if not hosts:
            return prefixes
        return tuple(f"{block[host]}/{block.max_prefixlen}" for block in map(ip_network, prefixes) for host in hosts)

    def _addressed_nics(self, blocks: Mapping[str, tuple[str, ...]]) -> Iterator[Nic]:
        for node, nics in self._racks.items():
            for host, (server, index, speed, use) in enumerate(nics, FIRST_NIC_HOST):
                yield Nic(server, index, node, speed, blocks[node], host, use)

    def _addressed_summaries(self, plan: AddressPlan) -> Iterator[Summary]:
        racks: defaultdict[str | None, list[str]] = defaultdict(list)
        pods: defaultdict[str | None, list[str]] = defaultdict(list)
        for name, prefix in plan.racks.items():
            node = self.nodes[name]
            if node.pod not in racks:
                pods[node.region].append(str(plan.pod_of(name)))
            racks[node.pod].append(str(prefix))
        for name, scope, towards in self._summaries:
            node = self.nodes[name]
            if scope == "pod":
                yield Summary(name, str(plan.pod_of(name)), tuple(racks[node.pod]), towards, scope)
            else:
                yield Summary(name, str(plan.region_of(name)), tuple(pods[node.region]), towards, scope)

    def _hardware(self) -> dict[str, Hardware]:
        roles = dict.fromkeys(node.role for node in self.nodes.values() if node.role)
        hardware = {role: Hardware(deep_buffer=role in _DEEP_BUFFER_ROLES) for role in roles}
        for role, section in self._parameters.hardware.items():
            if role not in hardware:
                raise SettingError(f"no node has the role {role!r}; {suggestion(role, roles)}", "hardware", role)
            hardware[role] = replace(hardware[role], **{key: value for key, value in section if value is not None})
        return hardware
