"""The wording that every format shares."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from heapq import nlargest
from ipaddress import ip_network

from ..analysis.frr.releases import releases_text
from ..common.text import counted, listed, percent, printable
from ..common.units import rounded_speed
from ..model.load import Collisions, Load, WorstLink
from ..model.recording import Conditions, Problem, Release
from ..model.result import (
    Convergence,
    Extent,
    Finding,
    Loss,
    Omission,
    RunResult,
    ScenarioResult,
    Severity,
    SourceLine,
    StepResult,
)

COLLISION_HEADINGS = ("Hashed", "Pinned", "Sprayed", "Pins moved")
COLLISION_MODEL = "The worst link's utilisation. Where chance has a part, it is the median of the trials."
LOAD_HEADINGS = ("Busiest", "Fits", "Of optimum", "Without backup", "ECMP", "Slowdown")
LOAD_MODEL = "A fluid model, with no queues. ECMP is what fits with equal weights on the same next hops."
_TENANTS_NAMED = 8
_PLACES_NAMED = 4
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_PAIRS = {
    Omission.UNMODELLED: "whose path is not modelled",
    Omission.CUT_OFF: "cut off by a fault",
    Omission.DECLARED_APART: "that the lab keeps apart",
    Omission.OTHER_ISLAND: "that no subnet joins",
    Omission.OTHER_IGP: "between IGP domains",
    Omission.TRANSIT: "to or from transit routers",
    Omission.SCREENED: "from routed servers to switches",
    Omission.UPSTREAM: "from upstream routers",
    Omission.UNROUTED: "from hosts that route only some prefixes",
    Omission.OVERLAY: "between the overlay and the underlay",
    Omission.UNORIGINATED: "to or from prefixes that a VRF does not originate",
}
_LOCATIONS_SHOWN = 6


def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.2f} s"


def finding_details(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines below a finding's message."""
    # The message has the places of the lines that a finding is about.
    located = [each for each in finding.locations if each.text not in finding.lines or each.missing]
    more = len(located) - _LOCATIONS_SHOWN
    words = set(_NAME.findall(" ".join((finding.message, finding.cause or "", *finding.path))))
    details = [
        # A user's check may give its nodes only as data.
        ("nodes", listed(finding.nodes) if finding.nodes and words.isdisjoint(finding.nodes) else None),
        ("path", " > ".join(finding.path)),
        ("cause", finding.cause),
        *(("either" if each.disputed else "at", _location_text(each)) for each in located[:_LOCATIONS_SHOWN]),
        ("at", counted(more, "more line") if more > 0 else None),
        ("try", finding.advice),
        ("waived", finding.waived),
    ]
    return [(label, text) for label, text in details if text]


def _location_text(location: SourceLine) -> str:
    what = f"a line is missing at `{location.text}`" if location.missing else f"`{location.text}`"
    return f"{location.node}, {location.file}:{location.line}: {what}"


def finding_text(finding: Finding) -> str:
    lines = [f"{finding.code}  {finding.message}"]
    return printable("\n".join(lines + [f"  {label:<8}{text}" for label, text in finding_details(finding)]))


def convergence_text(measures: Convergence) -> str:
    notes = (
        f"times are the guest kernel's ({measures.guest})" if measures.guest else "",
        starved_text(measures.starved_ms) if measures.starved_ms else "",
    )
    return (
        f"converged in {duration(measures.convergence_ms)} (stamps up to {duration(measures.lateness_ms)} late): "
        f"{counted(measures.routes, 'route')} changed on {counted(measures.routers, 'router')}, "
        f"{counted(measures.updates, 'update')}, traffic lost for {duration(measures.loss_ms)}"
        f"{_kinds_of_loss(measures)}"
    ) + "".join(f"; {note}" for note in notes if note)


def _kinds_of_loss(measures: Convergence) -> str:
    if not measures.loss_ms:
        return ""
    kinds = [f"bystanders {duration(measures.bystander_loss_ms) if measures.bystander_loss_ms else 'none'}"]
    kinds += [f"micro-loops {duration(measures.micro_loop_ms)}"] if measures.micro_loop_ms else []
    kinds += [f"unavoidable {duration(measures.unavoidable_loss_ms)}"] if measures.unavoidable_loss_ms else []
    return f" ({', '.join(kinds)})"


def guest_text(guest: str) -> str:
    return f"Ran in a guest kernel, {guest}: all times are the guest's, which is slower." if guest else ""


def starved_text(milliseconds: float) -> str:
    return f"times are unreliable: routers waited up to {duration(milliseconds)} for a processor"


def gravest_losses(losses: tuple[Loss, ...], limit: int) -> tuple[Loss, ...]:
    """Those of bystanders, and then those that cost the most traffic, still in order of time."""
    kept = nlargest(limit, range(len(losses)), key=lambda index: (losses[index].harms_bystanders, losses[index].cost))
    return tuple(losses[index] for index in sorted(kept))


def loss_text(loss: Loss) -> str:
    note = " (bystanders, if it happened: too brief to order the events)" if loss.doubtful else " (bystanders)"
    return (
        f"{duration(loss.start_ms)} to {duration(loss.end_ms)}: {percent(loss.share)} from {listed(loss.sources)} "
        f"to {listed(_outermost(loss.destinations))} {'looped' if loss.looped else 'dropped'} at {listed(loss.nodes)}"
        f"{note if loss.bystander else ''}{f'; {loss.cause}' if loss.changes and not loss.doubtful else ''}"
    )


def _outermost(prefixes: tuple[str, ...]) -> list[str]:
    networks = [ip_network(prefix) for prefix in prefixes]
    named, lengths = set(networks), {each.prefixlen for each in networks}
    return [
        prefix
        for prefix, network in zip(prefixes, networks, strict=True)
        if not any(network.supernet(new_prefix=length) in named for length in lengths if length < network.prefixlen)
    ]


def step_titles(scenario: ScenarioResult) -> Iterator[tuple[str, StepResult]]:
    """Each step under a name that is unique in the run, and stays the same from run to run."""
    for number, step in enumerate(scenario.steps, start=1):
        yield step_title(scenario.name, number, step.name), step


def step_title(scenario: str, number: int, name: str) -> str:
    says_all = number == 1 and name in (scenario, f"fail {scenario}")
    return name if says_all else f"{scenario} {number}: {name}"


def titled_steps(result: RunResult) -> list[tuple[str, StepResult]]:
    return [titled for scenario in result.scenarios for titled in step_titles(scenario)]


def distinct_findings(result: RunResult) -> dict[Finding, list[str]]:
    """Each finding once, the gravest first, with the steps in which it appears."""
    places: dict[Finding, list[str]] = {}
    for title, step in titled_steps(result):
        for finding in step.findings:
            places.setdefault(finding, []).append(title)
    return dict(sorted(places.items(), key=lambda item: list(Severity).index(item[0].severity)))


def places_text(titles: Sequence[str], steps: int | None = None) -> str:
    """In which of all the `steps` something appears. Titles can hold commas."""
    if len(titles) == steps:
        return "every step"
    more = titles[_PLACES_NAMED:]
    return "; ".join([*titles[:_PLACES_NAMED], *([f"and {counted(len(more), 'more step')}"] if more else [])])


def frr_text(releases: Sequence[Release]) -> str:
    return f"{releases_text(releases)}." if releases else ""


def checked_text(result: RunResult) -> str:
    return extent_text(result.extent, sum(len(scenario.steps) for scenario in result.scenarios) > 1)


def tally_text(result: RunResult) -> str:
    checks = Counter(check.status for each in result.scenarios for step in each.steps for check in step.checks)
    tally = ", ".join(f"{number} {status}" for status, number in sorted(checks.items()))
    steps = sum(len(scenario.steps) for scenario in result.scenarios)
    covered = f"; {result.reduction.summary}" if result.reduction else ""
    return f"{counted(steps, 'step')}; checks: {tally or 'none'}{covered}"


def extent_text(extent: Extent | None, several_steps: bool = False) -> str:
    if extent is None:
        return "Checked no forwarding."
    nodes = [counted(number, noun) for noun, number in (("host", extent.hosts), ("router", extent.routers)) if number]
    origin = "declared endpoints" if extent.declared else "derived from the configs"
    checked = f"no pairs ({origin})"
    if extent.families:
        families = ", ".join(f"IPv{family}" for family in extent.families)
        checked = f"{counted(extent.pairs, 'pair')} among {listed(nodes)} ({families}; {origin})"
    omitted = [_omission(why, number, extent.declared, several_steps) for why, number in extent.left_out.items()]
    omitted += [f"all of IPv{family}" for family in extent.idle_families]
    return f"Checked {checked}. Left out: {', '.join(omitted) or 'nothing'}.{_tenants_text(extent)}"


def _tenants_text(extent: Extent) -> str:
    if not extent.tenants:
        return ""
    tenants = listed((f"{each.name} ({counted(each.pairs, 'pair')})" for each in extent.tenants), _TENANTS_NAMED)
    sources: dict[tuple[str, str], list[str]] = {}
    for each in extent.leaks:
        sources.setdefault((each.destination, each.through), []).append(each.source)
    ways = [f"{listed(own)} to {destination} ({through})" for (destination, through), own in sources.items()]
    ways[_TENANTS_NAMED:] = [f"and {len(ways) - _TENANTS_NAMED:,} more"] * (len(ways) > _TENANTS_NAMED)
    between = f" Traffic between tenants: {'; '.join(ways) or 'none found'}." if len(extent.tenants) > 1 else ""
    return f" Tenants: {tenants}.{between}"


def _omission(why: Omission, number: int, declared: bool, several_steps: bool) -> str:
    unasked = f"not {'declared' if declared else 'originated'}"
    match why:
        case Omission.NODES:
            return f"{counted(number, 'node')} not run or not read"
        case Omission.HOSTS:
            return f"{counted(number, 'host')} {unasked if declared else 'without an address'}"
        case Omission.MANAGEMENT:
            return f"{counted(number, 'host')} in a management VRF"
        case Omission.PREFIXES:
            return f"{counted(number, 'originated prefix', 'originated prefixes')} with no endpoint"
        case Omission.ADDRESSES:
            return f"{counted(number, 'address', 'addresses')} {unasked}"
        case Omission.LINKS:
            return counted(number, "link subnet")
    return f"{'up to ' * (several_steps and why is Omission.CUT_OFF)}{counted(number, 'pair')} {_PAIRS[why]}"


def load_cells(load: Load) -> tuple[str, ...]:
    """One for each of `LOAD_HEADINGS`."""
    return (
        _utilisation(load.bottleneck.utilisation) if load.bottleneck else "",
        rounded_speed(load.throughput),
        _utilisation(load.of_optimum) if load.of_optimum else "",
        _utilisation(load.of_optimum_without_backup or 0) if load.backup_would_help else "",
        rounded_speed(load.ecmp) if load.ecmp else "",
        f"{load.slowdown:.2f}x" if load.slowdown else "",
    )


def collision_cells(collisions: Collisions) -> tuple[str, ...]:
    """One for each of `COLLISION_HEADINGS`."""
    return *(_utilisation(each.median) for each in collisions.by_spreading.values()), f"{collisions.moved:,}"


def load_details(load: Load) -> list[tuple[str, str]]:
    """Labelled lines about one step."""
    details = [("offered", rounded_speed(load.offered))]
    if link := load.bottleneck:
        details.append(("bottleneck", f"{link}: {rounded_speed(link.load)} on {rounded_speed(link.speed)}"))
    if load.tiers:
        tiers = (f"{tier.source} > {tier.target} {_utilisation(tier.utilisation)}" for tier in load.tiers)
        details.append(("tiers", ", ".join(tiers)))
    if load.no_optimum:
        details.append(("no optimum", load.no_optimum))
    details += [(shortfall.code, shortfall.cause) for shortfall in load.shortfalls]
    if trials := load.collisions:
        details.append(
            ("collisions", f"{counted(trials.flows_per_gpu, 'queue pair')} a GPU, {counted(trials.trials, 'trial')}")
        )
        moved = {"pinned": f"; {counted(trials.moved, 'queue pair')} moved"} if trials.moved else {}
        details += [(name, _worst_link(each) + moved.get(name, "")) for name, each in trials.by_spreading.items()]
    return details


def _worst_link(worst: WorstLink) -> str:
    if not worst.link:
        return "no queue pair crosses a link"
    if worst.least == worst.most:
        return f"worst link {_utilisation(worst.most)}, on {worst.link}"
    spread = {"least": worst.least, "median": worst.median, "95th percentile": worst.p95, "most": worst.most}
    text = ", ".join(f"{name} {_utilisation(value)}" for name, value in spread.items())
    return f"worst link {text}, most often on {worst.link}; over 100% in {_utilisation(worst.overloaded)} of trials"


def _utilisation(share: float) -> str:
    return f"{round(share * 100, 1):g}%"


def fault_lines(conditions: Conditions) -> list[str]:
    kinds = {
        "powered off": conditions.powered_off,
        "down": conditions.down,
        "dropping": [f"{percent(drop.share)} into {drop.port}" for drop in conditions.drops if not drop.wrong_key],
        "MACsec key mismatch": [drop.port for drop in conditions.drops if drop.wrong_key],
        "rewired": [f"{a} to {b}" for a, b in conditions.rewired],
        "crashed": [f"{daemon} on {node}" for node, daemon in conditions.crashed],
        "drained": [*conditions.drained_nodes, *conditions.drained_ports],
        "reconfigured": conditions.reconfigured,
    }
    return [f"{kind}: {', '.join(map(str, things))}" for kind, things in kinds.items() if things]


def import_notes(problems: Iterable[Problem]) -> list[str]:
    """One line for the nodes of which the same is said. For settings that are not emulated, it cites the first."""
    alike: dict[tuple[str, ...], list[Problem]] = {}
    for problem in problems:
        parts = re.split(rf"(?<![\w-]){re.escape(problem.node)}(?![\w-])", problem.cause)
        alike.setdefault(tuple(parts) if problem.node else (problem.text, problem.cause), []).append(problem)
    return [
        _settings_note(first, others)
        if first.setting
        else f"{first.node or first.text}: {first.cause}"
        + f" (likewise {listed(each.node for each in others)})" * bool(others)
        for first, *others in alike.values()
    ]


def _settings_note(first: Problem, others: list[Problem]) -> str:
    more = len({each.location for each in others} - {first.location})
    subject = f"`{first.text}` and {counted(more, 'more line')} are" if more else f"`{first.text}` is"
    return f"{first.location}: {subject} not emulated: {first.cause}"
