"""Refusing the parts of a lab file that a reduced lab cannot test, because they would pass for the wrong reason."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ..analysis.targets import matching
from ..common.schema import Section
from ..inputs.document import Place
from ..model.errors import InputError
from ..model.fabric import Fabric, Port
from ..model.intent import Intent, Reduction
from ..model.scenario import Target
from ..render.router import NAME_WITH_SPEED
from .expectations import ExpectationSection, PathSection, RouteSection, SplitSection, TrafficSection

if TYPE_CHECKING:
    from .lab import LabFile
    from .scenarios import StepSection


_FAULT = "a stand-in cannot show a fault or a drain"
_SENDER = "a stand-in sends no traffic"
_TABLE = "a stand-in has no routing table"
_ADVICE = "name its leaves under `real`"
_REGROUPED = "use the FROM- and TO- route-maps, or a template that loops over `router.groups`"
_COUNTS = ("updates", "routers", "routes")


def refuse_renamed_group(frr_text: str) -> None:
    """Refuse a peer group name that the reduction changes. FRR would accept the text, and it would do nothing."""
    if name := NAME_WITH_SPEED.search(frr_text):
        raise InputError(f"the peer group {name[0]} is named after a speed, which a reduced lab changes; {_REGROUPED}")


def refuse_lost_interface(router: str, config: bytes, fabric: Fabric) -> None:
    """Refuse an interface that the reduction removed. FRR would accept its settings, and they would do nothing."""
    for word in re.findall(rb"\beth[1-9][0-9]*\b", config):
        if (port := Port(router, word.decode())) not in fabric.link_at:
            raise InputError(f"a config names {port}, which the reduced lab has merged or left out; {_REGROUPED}")


def refuse_target_if_reduced(target: Target, intent: Intent) -> None:
    if not (reduction := intent.reduction):
        return
    if target.kind != "domain":
        for end in target.names:
            _require_real(end.partition(":")[0], reduction, _FAULT)
    elif (name := target.names[0]) in reduction.split_domains:
        raise InputError(f"part of the domain {name} is stood in for, and {_FAULT}; {_ADVICE}")


def refuse_if_reduced(file: "LabFile", intent: Intent, place: Place) -> None:
    """Check everything but the steps. Those are checked one by one, because commands have steps too."""
    if not (reduction := intent.reduction):
        return
    if file.traffic and reduction.stand_ins:
        raise (place / "traffic").error(f"{_SENDER}, so a reduced lab would understate the load; remove one of the two")
    if file.traffic and reduction.bundles:
        raise (place / "traffic").error("a bundle hides how flows fall on its links; remove `real` to judge the load")
    _refuse_counts(file.budget, _COUNTS, place / "budget")
    for name, scenario in file.scenarios.items():
        _refuse_counts(scenario.budget, _COUNTS, place.below("scenarios", name, "budget"))
    for role, sizes in file.hardware.items():
        _refuse_counts(sizes, ("ecmp_width", "next_hop_groups"), place / "hardware" / role)
    _refuse_partial_restores(file, intent, place)
    receivers = {each.name: each.node for each in intent.endpoints or () if each.node in reduction.stand_ins}
    for name, where in _senders(file, place):
        if name in receivers:
            raise where.error(f"{name} is stood in for by {receivers[name]}, and {_SENDER}; name it under `real`")
        with where.blamed():
            _require_real(name, reduction, _SENDER)
    for index, expectation in enumerate(file.expect):
        _refuse_expectation(expectation, intent, reduction, place / "expect" / index)


def refuse_step_if_reduced(step: "StepSection", intent: Intent, place: Place) -> None:
    if not (reduction := intent.reduction):
        return
    _refuse_counts(step.budget, _COUNTS, place / "budget")
    for router in step.apply or ():
        with (place / "apply").blamed():
            _require_real(router, reduction, "a stand-in has no frr.conf")
    for index, expectation in enumerate(step.expect):
        _refuse_expectation(expectation, intent, reduction, place / "expect" / index)


def _require_real(name: str, reduction: Reduction, why: str) -> None:
    if name in reduction.stand_ins:
        raise InputError(f"{name} stands in for other routers, and {why}")
    if name in reduction.stand_in_for:
        raise InputError(f"{name} is stood in for by {reduction.stand_in_for[name]}, and {why}; name it under `real`")


def _refuse_counts(section: Section, keys: Iterable[str], place: Place) -> None:
    """Refuse limits on counts. A reduced lab has fewer of everything, so it would meet them too easily."""
    for key in keys:
        if getattr(section, key) is not None:
            raise (place / key).error("a reduced lab has fewer of these than its design, so it cannot judge this")


def _refuse_partial_restores(file: "LabFile", intent: Intent, place: Place) -> None:
    """Refuse to restore one node of a failed domain, if that would also bring back members that are stood in for."""
    fabric = intent.fabric
    bordering = {fabric.peer_of[port].node for name in intent.stand_ins for port in fabric.ports_of[name]}
    for name, scenario in file.scenarios.items():
        steps = (*file.start, *scenario.steps)
        for index, step in enumerate(scenario.steps):
            earlier = (str(each.fail or each.drain).split() for each in steps[: len(file.start) + index])
            for domain in (words[-1] for words in earlier if words[:1] == ["domain"]):
                held = bordering.intersection(intent.domains.get(domain, ()))
                if any((step.restore or "").split() == ["node", node] for node in held):
                    raise place.below("scenarios", name, "steps", index, "restore").error(
                        f"this would also bring back what is stood in for of the domain {domain}; restore the domain"
                    )


def _senders(file: "LabFile", place: Place) -> Iterator[tuple[str, Place]]:
    for index, pair in enumerate(file.probes.watch if file.probes else ()):
        yield pair.source, place.below("probes", "watch", index, "from")
    for index, names in enumerate(file.isolated if file.fabric else ()):
        yield from ((name, place / "isolated" / index) for name in (names if isinstance(names, tuple) else ()))


def _refuse_expectation(section: ExpectationSection, intent: Intent, reduction: Reduction, place: Place) -> None:
    ((key, body),) = ((key, body) for key, body in section if body is not None)
    with (place / key).blamed():
        if isinstance(body, TrafficSection):
            _require_all_real(body.source, reduction, _SENDER)
            for pattern in body.shares if isinstance(body, SplitSection) else ():
                for name in matching(pattern, reduction.stand_in_for):
                    if name not in reduction.stand_ins:
                        _require_real(name, reduction, "traffic is not followed into a stand-in")
            endpoints = {endpoint.name for endpoint in intent.endpoints or ()}
            for name in matching(body.destination, [*reduction.stand_in_for, *reduction.stand_ins]):
                if name not in endpoints:
                    _require_real(name, reduction, "only its prefixes can be named as a destination")
            return
        _require_all_real(body.node, reduction, _TABLE)
        if not isinstance(body, PathSection):
            _require_all_real(body.to, reduction, "a stand-in is sent nothing but the aggregation alarm")
        elif absent := matching(body.via or "", reduction.stand_in_for):
            raise InputError(f"{absent[0]} does not run; the neighbour is {reduction.stand_in_for[absent[0]]}")
        if body.bandwidth is not None and reduction.bundles:
            raise InputError("a route carries another bandwidth over a bundle than over each of its links")
    if isinstance(body, RouteSection):
        _refuse_counts(body, ("next_hops", "min_next_hops", "max_next_hops"), place / key)


def _require_all_real(pattern: str, reduction: Reduction, why: str) -> None:
    """A rule about every leaf must not pass on the few that run."""
    for name in matching(pattern, [*reduction.stand_in_for, *reduction.stand_ins]):
        _require_real(name, reduction, why)
