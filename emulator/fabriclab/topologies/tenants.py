"""Sharing a design among tenants: each one's racks, GPUs and addresses.

The design's own prefixes stay in the default VRF. They are the underlay, and a rack's first address ends its tunnels.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from ipaddress import ip_network

from ..common.text import counted, suggestion
from ..model.design import Design, IpVersion, Nic, Tenant, tenant_endpoint
from ..model.errors import SettingError
from ..model.intent import DEFAULT_TENANT, Endpoint
from .addressing import FIRST_NIC_HOST, AddressPlan
from .parameters import MAX_NAME_LENGTH, TenantSection

MAX_TENANT_RACKS = 200_000
_SHARED_POOLS = {4: ip_network("100.64.0.0/10"), 6: ip_network("fd01::/16")}
_READABLE_BITS = {4: 6, 6: 16}
"""With this many bits for the tenant's number, it has an octet or a group of the address to itself."""
_VRF_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,14}")
_TAKEN_NAME = re.compile(r"default|all|lo|pimreg|pim6reg|(eth|br|vni|rack)[0-9]+")


def with_tenants(design: Design, sections: Mapping[str, TenantSection]) -> Design:
    if not sections:
        return design
    if 4 not in design.ip_versions:
        raise SettingError("FRR 8.4 and 10.3 end a tunnel only at an IPv4 address; set ip to dual or ipv4", "ip")
    groups = _rack_groups(design)
    racks: dict[str, list[str]] = {}
    for name, section in sections.items():
        _refuse_name(name, groups)
        racks[name] = _racks(name, section, design, groups)
        if sum(map(len, racks.values())) > MAX_TENANT_RACKS:
            raise SettingError(f"the tenants would have more than {MAX_TENANT_RACKS:,} racks between them", "tenants")
    nics = list(_shared_nics(design.nics, racks))
    sizes = Counter((nic.tenant, nic.node) for nic in nics)
    tenants = {}
    for number, (name, section) in enumerate(sections.items(), start=1):
        own = {node: sizes[name, node] for node in racks[name]}
        if section.ipv6_pool and 6 not in design.ip_versions:
            raise SettingError("this fabric does not carry IPv6", "tenants", name, "ipv6_pool")
        shares = {version: _share(version, number, len(sections)) for version in design.ip_versions}
        plans = [_plan(design, name, section, version, share, own) for version, share in shares.items()]
        tenants[name] = Tenant(name, number, {node: tuple(str(plan.racks[node]) for plan in plans) for node in own})
    # A tenant may use the underlay's addresses too, so the addresses cannot tell whose an endpoint is.
    underlay = (replace(each, vrf=DEFAULT_TENANT) for each in design.endpoints)
    return replace(
        design,
        tenants=tuple(tenants.values()),
        endpoints=(*underlay, *_endpoints(design, list(tenants.values()))),
        nics=tuple(_addressed(nics, tenants)),
    )


def _rack_groups(design: Design) -> dict[str, list[str]]:
    """The racks that each name of a node, role, pod, region or failure domain stands for."""
    groups: dict[str, list[str]] = defaultdict(list)
    with_rack = {endpoint.node for endpoint in design.endpoints}
    for node in design.fabric.nodes.values():
        for label in {node.name, node.role, node.pod, node.region}:
            if label:
                groups[label] += [node.name] * (node.name in with_rack)
    domains = {name: [node for node in nodes if node in with_rack] for name, nodes in design.domains.items()}
    return groups | domains


def _refuse_name(name: str, groups: Mapping[str, object]) -> None:
    if not _VRF_NAME.fullmatch(name):
        cause = "a tenant's name is its VRF's: a letter, and then at most 14 letters, digits, - and _"
    elif _TAKEN_NAME.fullmatch(name):
        cause = f"a tenant's name is its VRF's, and Linux, FRR or the fabric has another use for {name!r}"
    elif name in groups:
        cause = f"a node, role, pod, region or domain is already called {name!r}"
    else:
        return
    raise SettingError(cause, "tenants", name)


def _racks(name: str, section: TenantSection, design: Design, groups: Mapping[str, list[str]]) -> list[str]:
    every = [endpoint.node for endpoint in design.endpoints]
    chosen = set() if section.racks else {nic.node for nic in design.nics} or set(every)
    for pattern in section.racks:
        if not (found := groups.get(pattern) or [node for node in every if fnmatchcase(node, pattern)]):
            advice = suggestion(pattern, [group for group, racks in groups.items() if racks])
            raise SettingError(
                f"{pattern[:80]!r} names no rack, nor a group with one; {advice}", "tenants", name, "racks"
            )
        chosen.update(found)
    for near, far in design.isolated:
        if near in chosen and far in chosen:
            cause = f"{near} and {far} must not reach each other, so no tunnel can join them; give {name} only one"
            raise SettingError(cause, "tenants", name, "racks")
    return [node for node in every if node in chosen]


def _shared_nics(nics: Sequence[Nic], racks: Mapping[str, list[str]]) -> Iterator[Nic]:
    """The tenants of a rack share its servers in order. With too few servers, they share each server's GPUs."""
    sharing: dict[str, list[str]] = defaultdict(list)
    for tenant, nodes in racks.items():
        for node in nodes:
            sharing[node].append(tenant)
    servers: dict[str, dict[str, list[Nic]]] = defaultdict(dict)
    for nic in nics:
        servers[nic.node].setdefault(nic.server, []).append(nic)
    owners: dict[Nic, str] = {}
    for node, by_name in servers.items():
        tenants, whole = sharing[node], list(by_name.values())
        each_has = min(map(len, whole))
        if len(tenants) > max(len(whole), each_has):
            raise SettingError(
                f"{len(tenants)} tenants cannot share {node}, which has {counted(len(whole), 'server')} with "
                f"{counted(each_has, 'NIC')} each; add servers, or give each tenant its own `racks`",
                "tenants",
            )
        for number, server in enumerate(whole if tenants else ()):
            for index, nic in enumerate(server):
                place, places = (number, len(whole)) if len(whole) >= len(tenants) else (index, len(server))
                owners[nic] = tenants[place * len(tenants) // places]
    return (replace(nic, tenant=owners.get(nic, "")) for nic in nics)


def _plan(
    design: Design, name: str, section: TenantSection, version: IpVersion, share: str, racks: Mapping[str, int]
) -> AddressPlan:
    pool = (section.ipv4_pool if version == 4 else section.ipv6_pool) or share
    try:
        return AddressPlan(pool, design.fabric.nodes, racks, {})
    except SettingError as error:
        advice = f"; give {name} an ipv{version}_pool of its own" * (pool == share)
        raise SettingError(error.cause + advice, "tenants", name, *error.keys) from error


def _share(version: IpVersion, number: int, count: int) -> str:
    """The pool of a tenant that names none."""
    shared = _SHARED_POOLS[version]
    length = shared.prefixlen + max(count.bit_length(), _READABLE_BITS[version])
    return f"{shared[number << (shared.max_prefixlen - length)]}/{length}"


def _endpoints(design: Design, tenants: Sequence[Tenant]) -> Iterator[Endpoint]:
    taken = set(design.fabric.nodes)
    for tenant in tenants:
        for node, prefixes in tenant.racks.items():
            if (name := tenant_endpoint(tenant.name, node)) in taken or len(name) > MAX_NAME_LENGTH:
                cause = "is taken" if name in taken else f"is longer than {MAX_NAME_LENGTH} characters"
                raise SettingError(f"the name of its endpoint {name!r} {cause}", "tenants", tenant.name)
            taken.add(name)
            yield Endpoint(name, node, prefixes, tenant=tenant.name, vrf=tenant.name)


def _addressed(nics: Sequence[Nic], tenants: Mapping[str, Tenant]) -> Iterator[Nic]:
    seen: Counter[tuple[str, str]] = Counter()
    for nic in nics:
        host = FIRST_NIC_HOST + seen[nic.tenant, nic.node]
        seen[nic.tenant, nic.node] += 1
        yield replace(nic, prefixes=tenants[nic.tenant].racks[nic.node], host=host) if nic.tenant else nic
