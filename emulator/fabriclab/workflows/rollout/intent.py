"""What must hold of a lab whose intent changes while it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import ip_network
from itertools import product

from ...model.intent import Endpoint, Intent, Ucmp


def shared_intent(before: Intent, after: Intent) -> Intent:
    """Whatever both mean to hold. Endpoints are matched by node and addresses, and keep their earlier names."""
    endpoints = before.endpoints
    old_names: dict[str, list[str]] = {}
    if endpoints is not None and after.endpoints is not None:
        kept: dict[Endpoint, dict[str, None]] = {}
        for old, new, prefix in _overlaps(endpoints, after.endpoints):
            kept.setdefault(old, {})[prefix] = None
            old_names.setdefault(new.name, []).append(old.name)
        endpoints = tuple(replace(each, prefixes=tuple(prefixes)) for each, prefixes in kept.items())
    renamed = (product(*(old_names.get(name, [name]) for name in pair)) for pair in after.isolated)
    earlier = {(min(pair), max(pair)) for pair in before.isolated}
    later = {(min(pair), max(pair)) for pairs in renamed for pair in pairs}
    return replace(
        before,
        endpoints=endpoints,
        isolated=tuple(pair for pair in before.isolated if (min(pair), max(pair)) in later),
        undecided=tuple(sorted(earlier ^ later)),
        aggregates=tuple(each for each in before.aggregates if each in after.aggregates),
        ucmp=before.ucmp if before.ucmp == after.ucmp else Ucmp(),
        detours=tuple(dict.fromkeys(before.detours + after.detours)),
        waivers=tuple(dict.fromkeys(before.waivers + after.waivers)),
    )


def _overlaps(before: Sequence[Endpoint], after: Sequence[Endpoint]) -> Iterator[tuple[Endpoint, Endpoint, str]]:
    """Each prefix that one node serves in both."""
    for old, new in product(before, after):
        for pair in product(old.prefixes, new.prefixes) if old.node == new.node else ():
            first, second = map(ip_network, pair)
            if first.version == second.version and first.overlaps(second):
                yield old, new, pair[0] if first.prefixlen >= second.prefixlen else pair[1]
