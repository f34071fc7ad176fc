"""The `isolated` section, whose entries name endpoints or tenants."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from ipaddress import ip_network
from itertools import combinations
from typing import Annotated, Any, Literal

from pydantic import Field

from ..common.schema import Section
from ..inputs.document import Place
from ..inputs.validation import known
from ..model.intent import ALL_TENANTS, DEFAULT_TENANT, Intent, tenant_label, tenant_named
from ..model.topology import Topology

_NAMES_A_VRF = re.compile(r"""\badd +(?:name +|dev +)?["']?([^\s"';]+)[^;]*\btype +vrf\b|\bvrf +["']?([^\s"';]+)""")
_NOT_VRFS = {"table", "default", "exec"}

Names = Annotated[tuple[str, ...], Field(min_length=2)]


class TenantsSection(Section):
    tenants: Literal["all"] | Names
    """VRFs' names, `default`, or the subnets of tenants that have no gateway."""


IsolatedEntry = Names | TenantsSection


def with_isolation(
    intent: Intent, entries: tuple[IsolatedEntry, ...], endpoints: Collection[str], topology: Topology, place: Place
) -> Intent:
    """Names that only the running lab can confirm, such as those of VRFs that a loop makes, are left to the check."""
    pairs: list[tuple[str, str]] = []
    groups: list[tuple[str, ...]] = []
    named = {*(_tenant_names(intent, topology) if entries else ())}
    computed = {name for name in named if "$" in name}
    tenants = [*sorted(named - computed), *([DEFAULT_TENANT] if named else [])]

    def is_endpoint(name: str) -> bool:
        node, at, tenant = name.partition("@")
        derived = at and intent.endpoints is None and node in endpoints
        return name in endpoints or bool(derived and (computed or tenant in tenants or _subnet(tenant)))

    def tenant(name: str, what: str, others: Collection[str], at: Place) -> str:
        if name == DEFAULT_TENANT or computed:
            return _subnet(name) or tenant_named(name)
        return _subnet(name) or known(what, name, [*tenants, *others], at)

    for index, entry in enumerate(entries):
        at = place / index
        names = entry.tenants if isinstance(entry, TenantsSection) else entry
        if isinstance(names, str):
            groups.append((ALL_TENANTS,))
        elif len(set(names)) < len(names):
            raise at.error(f"{max(names, key=names.count)!r} is named twice, and cannot be isolated from itself")
        elif isinstance(entry, TenantsSection):
            # A tenant behind a router that is only bridged into the fabric has that router's name.
            # A `--setup` script may make VRFs that the lab's files never name.
            later = [name for name in names if name in intent.fabric.nodes or not named]
            groups.append(tuple(tenant(name, "tenant", later, at / "tenants") for name in names))
        elif all(map(is_endpoint, names)):
            pairs += combinations(names, 2)
        else:
            what = "endpoint or tenant" if tenants else "endpoint"
            groups.append(tuple(name if is_endpoint(name) else tenant(name, what, endpoints, at) for name in names))
    return replace(intent, isolated=(*intent.isolated, *pairs), isolated_tenants=(*intent.isolated_tenants, *groups))


def isolated_entries(intent: Intent) -> list[Any]:
    """The section as a lab file has it."""
    endpoints = {*intent.fabric.nodes, *(each.name for each in intent.endpoints or ())}
    entries: list[Any] = list(intent.isolated)
    for group in intent.isolated_tenants:
        names = [tenant_label(name) for name in group]
        mixed = len({name.partition("@")[0] in endpoints for name in names}) > 1
        entries.append(names if mixed else {"tenants": "all" if ALL_TENANTS in names else names})
    return entries


def _tenant_names(intent: Intent, topology: Topology) -> Iterator[str]:
    """The tenants that endpoints declare, and the VRFs that configs, `exec` lines and scripts name."""
    yield from (each.tenant or each.vrf for each in intent.endpoints or () if each.tenant or each.vrf)
    texts = {line.command for node in topology.nodes.values() for line in node.exec}
    folders = [*(node.files for node in topology.nodes.values()), topology.setup.inputs if topology.setup else {}]
    files = (file.content for folder in folders for file in folder.values())
    texts.update(content.decode(errors="replace") for content in files if b"vrf" in content)
    lines = {line for text in texts for line in text.splitlines() if "vrf" in line}
    names = (first or second for line in lines for first, second in _NAMES_A_VRF.findall(line))
    yield from (name for name in names if name not in _NOT_VRFS)


def _subnet(name: str) -> str | None:
    try:
        return str(ip_network(name)) if "/" in name else None
    except ValueError:
        return None
