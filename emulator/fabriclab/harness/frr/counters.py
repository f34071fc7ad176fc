"""Reading FRR's route-map and prefix-list counters, and adding them up for each config that a router has had.

Each daemon has its own counters. They start at zero when it starts, and an edit of an entry may or may not keep them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from ...analysis.coverage.entries import PolicyUse, policy_use
from ...common.forks import spread
from ...model.coverage import ConfigCounters
from ...model.topology import NodeFile
from .daemons import Daemons, NoAnswer

_OTHER_DAEMONS = {"zebra", "ospfd", "ospf6d", "isisd", "fabricd", "ripd", "ripngd", "eigrpd", "babeld", "pimd", "pim6d"}
# The text is the same in every release, and quicker to make than the JSON.
_ROUTE_MAP = re.compile(
    r"^route-map: (\S+) Invoked: .*Optimization: (\w+)|^ (permit|deny), sequence (\d+) Invoked (\d+)", re.MULTILINE
)
_PREFIX_LIST = re.compile(
    r"^(?:\w+: )?(ip(?:v6)? prefix-list \S+):$|^   (seq \d+ [^(\n]+) \(hit count: (\d+)", re.MULTILINE
)
_CLEAR = ("clear route-map counters", "clear ip prefix-list", "clear ipv6 prefix-list")


def parse_route_maps(answer: str) -> tuple[Counter[str], set[str]]:
    """The counts of `show route-map`, and the route-maps whose optimisation is off."""
    counts, unoptimised, name = Counter[str](), set(), ""
    for heading, optimisation, action, sequence, count in _ROUTE_MAP.findall(answer):
        name = heading or name
        if optimisation == "disabled":
            unoptimised.add(name)
        elif count not in ("", "0"):
            counts[f"route-map {name} {action} {sequence}"] = int(count)
    return counts, unoptimised


def parse_prefix_lists(answer: str) -> Counter[str]:
    """The counts of `show ip prefix-list detail`."""
    counts, name = Counter[str](), ""
    for heading, entry, count in _PREFIX_LIST.findall(answer):
        name = heading or name
        if count not in ("", "0"):
            counts[f"{name} {entry}"] = int(count)
    return counts


class _Shown(NamedTuple):
    process: int
    counts: Counter[str]
    unoptimised: set[str]


@dataclass
class _Totals:
    counts: dict[str, Counter[str]] = field(default_factory=dict)
    between_steps: dict[str, Counter[str]] = field(default_factory=dict)
    unoptimised: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)


class CounterReader:
    def __init__(self, routers: Mapping[str, Daemons]) -> None:
        self._routers = routers
        self._totals: dict[tuple[str, NodeFile], _Totals] = {}
        self._last: dict[tuple[str, str], tuple[int, Counter[str]]] = {}
        """For each node and daemon, its process and what it showed."""

    def read(self, configs: Mapping[str, NodeFile], between_steps: bool = False) -> None:
        """Credit each router's config with what the router has counted since the last reading."""

        def shown_by(node: str) -> dict[str, _Shown | None]:
            return {each: self._shown(node, each, configs[node]) for each in self._daemons(node, counting[node])}

        counting = {node: _counting(config) for node, config in configs.items()}  # Cached, which a fork would lose.
        for node, answers in zip(configs, spread(shown_by, list(configs)), strict=True):
            for daemon, shown in answers.items():
                self._credit(node, daemon, configs[node], shown, between_steps=between_steps)

    @contextmanager
    def changing(self, node: str, old: NodeFile, new: NodeFile) -> Iterator[None]:
        """Keeps the counts of two configs apart, while the block goes from one to the other."""
        before, after = _use(old), _use(new)
        self.read({node: old})
        for daemon in self._daemons(node, _counting(old)):
            with suppress(NoAnswer):
                for command in _CLEAR:
                    self._routers[node].text(daemon, command)
                self._last.pop((node, daemon), None)
        yield
        # An update that arrives meanwhile meets a route-map that is half edited. These two daemons run every route
        # through an edited route-map again after a delay, and only that counts.
        edited = before.edited_route_maps(after)
        for daemon in {"bgpd", "zebra"}.intersection(self._daemons(node, _counting(new))) if edited else ():
            self._credit(node, daemon, new, self._shown(node, daemon, new), ignored=edited)

    def totals(self, shown: Mapping[str, NodeFile]) -> tuple[ConfigCounters, ...]:
        """`shown` has the configs that a snapshot holds. Their text is not repeated."""
        return tuple(
            ConfigCounters(
                node,
                None if shown.get(node) == config else _text(config),
                config.all_parts,
                {daemon: dict(counts) for daemon, counts in totals.counts.items() if counts},
                tuple(sorted(totals.unoptimised)),
                tuple(sorted(totals.unread)),
                {daemon: dict(counts) for daemon, counts in totals.between_steps.items() if counts},
                config.origins,
            )
            for (node, config), totals in self._totals.items()
        )

    def expect(self, node: str, config: NodeFile) -> None:
        """List a config even if no daemon is ever asked about it, as on a router that is off."""
        if _use(config).entries:
            self._totals.setdefault((node, config), _Totals())

    def _daemons(self, node: str, counting: set[str]) -> list[str]:
        return sorted(self._routers[node].alive() & counting) if counting else []

    def _shown(self, node: str, daemon: str, config: NodeFile) -> _Shown | None:
        router, counts, unoptimised = self._routers[node], Counter[str](), set[str]()
        try:
            process = router.process(daemon)
            for kind in _use(config).counted_kinds:
                if kind == "route-map":
                    of_maps, unoptimised = parse_route_maps(router.text(daemon, "show route-map"))
                    counts.update(of_maps)
                else:
                    counts.update(parse_prefix_lists(router.text(daemon, f"show {kind} detail")))
        except NoAnswer:
            return None
        return _Shown(process, counts, unoptimised)

    def _credit(
        self,
        node: str,
        daemon: str,
        config: NodeFile,
        shown: _Shown | None,
        ignored: frozenset[str] = frozenset(),
        between_steps: bool = False,
    ) -> None:
        totals = self._totals.setdefault((node, config), _Totals())
        if not shown:
            totals.unread.add(daemon)
            return
        process, now, unoptimised = shown
        totals.unoptimised |= unoptimised
        totals.unread.discard(daemon)
        last_process, last = self._last.get((node, daemon), (process, Counter[str]()))
        self._last[node, daemon] = process, now
        total = (totals.between_steps if between_steps else totals.counts).setdefault(daemon, Counter())
        for line, count in now.items():
            kind, name = line.split()[:2]
            restarted = process != last_process or count < last[line]
            if (gain := count if restarted else count - last[line]) and not (kind == "route-map" and name in ignored):
                total[line] += gain


def _counting(config: NodeFile) -> set[str]:
    """Every daemon is given every route-map. Only those that may use one are asked."""
    use = _use(config)
    return {"bgpd", *(_OTHER_DAEMONS if use.is_used_outside_bgp else ())} if use.counted_kinds else set()


def _text(config: NodeFile) -> str:
    return config.content.decode(errors="replace")


def _use(config: NodeFile) -> PolicyUse:
    return policy_use(_text(config))
