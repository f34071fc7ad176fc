"""Baseline files, runs and diffs that an earlier release stored, when less was checked and secrets were kept."""

from collections.abc import Collection
from dataclasses import replace

from ...common.secrets import HIDDEN, has_hidden, hide_quoted, hide_secrets
from ...common.text import listed
from ...model.result import Finding
from .model import SWEEP, Behaviour, Comparison, StepBehaviour, StepKind
from .route_changes import longest_match
from .step_changes import failures_beyond

# These follow from a node's setup, whose digest the file has.
_FROM_SETUP = (
    "duplicate-address", "network-without-route", "no-default-route", "not-originated", "partly-delivered",
    "single-point-of-failure", "unused-path",
)  # fmt: skip
# These follow from the setup of a node and of its neighbours.
_FROM_BOTH_ENDS = ("adjacency-down", "bfd-down")
# These follow from settings that the digest leaves out.
_FROM_SETTINGS = ("mtu-black-hole", "mtu-mismatch", "probes-lost", "rp-filter", "small-mtu")
_DECLARED = ("expected-reachable", "expected-unreachable", "not-isolated", "traffic-lost")


def brought_up_to_date(before: Behaviour, after: Behaviour, edited: Collection[str]) -> tuple[Behaviour, list[str]]:
    """With the intent and failures of the nodes that are set up as they were, and with what it cannot show."""
    is_file = _lacks_delivery(before) and not _lacks_delivery(after)
    if not is_file and not (before.older_run and not after.older_run):
        return before, []
    # A run is judged afresh, so it lacks only what was not recorded.
    from_setup, from_settings = (_FROM_SETUP, _FROM_SETTINGS) if is_file else ((), ("small-mtu",))
    derived = is_file and not (before.declared or after.declared)
    before = _with_wider_intent(before, after, edited) if derived else before

    def stood(finding: Finding, title: str) -> bool:
        # A sweep has no `unreached` that would show a loss between the endpoints which the file knows.
        if edited and (after.steps[title].is_swept or any(node in edited for node in finding.nodes)):
            return False
        if finding.code in _FROM_BOTH_ENDS:
            return not any(peer in edited for node in finding.nodes for peer in after.nodes[node].peers)
        is_loss = finding.share is not None and finding.code not in _DECLARED
        return finding.code in (*from_setup, *from_settings) or (derived and is_loss)

    steps = dict(before.steps)
    undated: set[str] = set()
    for title in steps.keys() & after.steps.keys():
        missed = [each for each in failures_beyond(after.steps[title], steps[title]) if stood(each, title)]
        steps[title] = replace(steps[title], failures=(*steps[title].failures, *missed))
        undated.update(each.code for each in missed if each.code in from_settings or before.frr != after.frr)
    error = f"before: it cannot show whether {listed(sorted(undated))} is new; store that side again"
    return replace(before, steps=steps), [error] if undated else []


def _lacks_delivery(side: Behaviour) -> bool:
    return not any(node.delivery for node in side.nodes.values())


def _with_wider_intent(before: Behaviour, after: Behaviour, edited: Collection[str]) -> Behaviour:
    """The file has a router's addresses, or none of them, where the default intent has all that it originates."""
    successors: dict[str, str] = {}
    for prefix, old in before.destinations.items():
        wider = longest_match(after.destinations, prefix)
        if wider and set(old.owners) <= set(after.destinations[wider].owners):
            successors[prefix] = wider
        elif any(owner in edited for owner in old.owners):
            successors[prefix] = prefix
    destinations = {
        prefix: each for prefix, each in after.destinations.items() if not any(name in edited for name in each.owners)
    }
    for prefix, successor in successors.items():
        if successor == prefix or successor not in destinations:
            destinations[successor] = before.destinations[prefix]
    sources = {name: families for name, families in before.sources.items() if name in edited}
    sources |= {name: families for name, families in after.sources.items() if name not in edited}
    known = {(successor, source) for prefix, successor in successors.items() for source in before.senders_to(prefix)}

    def losses(old: StepBehaviour, new: StepBehaviour) -> dict[str, dict[str, int]]:
        found = {
            prefix: {source: lost for source, lost in sources.items() if (prefix, source) not in known}
            for prefix, sources in new.unreached.items()
        }
        for prefix in old.unreached.keys() & successors.keys():
            found.setdefault(successors[prefix], {}).update(old.unreached[prefix])
        return found

    steps = {
        title: replace(old, unreached=losses(old, after.steps.get(title, StepBehaviour())))
        for title, old in before.steps.items()
    }
    return replace(before, sources=sources, destinations=destinations, steps=steps)


def step_from_title(title: str, step: StepBehaviour) -> StepBehaviour:
    """A baseline file, and a diff of version 1, say only in a step's title what kind of step it is."""
    if title.startswith(f"{SWEEP}: "):
        is_domain = title.startswith(f"{SWEEP}: domain ") and " + " not in title
        return replace(step, scenario=SWEEP, kind=StepKind.SWEPT_DOMAIN if is_domain else StepKind.SWEPT)
    kind = StepKind.RESTORE if title.endswith(": restore") else StepKind.SCENARIO
    return replace(step, scenario=title.partition(" ")[0], kind=kind)


def upgraded_comparison(comparison: Comparison) -> Comparison:
    """Where a side was stored with secrets, its digests cover them, and may only tell whether two nodes are alike."""
    sides = comparison.before, comparison.after
    numbers: dict[str, str] | None = {} if any(map(_has_secrets, sides)) else None
    before, after = (_behaviour(side, numbers) for side in sides)
    first, second = map(hide_secrets, comparison.labels)
    return replace(comparison, before=before, after=after, labels=(first, second))


def _has_secrets(side: Behaviour) -> bool:
    lines = {line.text for node in side.nodes.values() for line in node.setup or ()}
    return any(HIDDEN in line or hide_secrets(line, comparable=True) != line for line in lines)


def _behaviour(side: Behaviour, numbers: dict[str, str] | None) -> Behaviour:
    steps = {title: step if step.scenario else step_from_title(title, step) for title, step in side.steps.items()}
    side = replace(side, steps={title: _outcome(step) for title, step in steps.items()})
    if numbers is None:
        return side
    nodes = {
        name: replace(
            node,
            setup_digest=numbers.setdefault(node.setup_digest, str(len(numbers))),
            setup=node.setup
            and tuple(replace(line, text=hide_secrets(line.text, comparable=True)) for line in node.setup),
        )
        for name, node in side.nodes.items()
    }
    return replace(side, nodes=nodes, inputs={})


def _outcome(outcome: StepBehaviour) -> StepBehaviour:
    errors = tuple(hide_secrets(error) if "\n" in error else hide_quoted(error) for error in outcome.errors)
    return replace(outcome, failures=tuple(map(_finding, outcome.failures)), errors=errors)


def _finding(finding: Finding) -> Finding:
    """What FRR said of a line with a secret may repeat it."""
    message = hide_quoted(finding.message)
    if message != finding.message and has_hidden(message):
        return replace(finding, message=message, cause=None)
    return finding
