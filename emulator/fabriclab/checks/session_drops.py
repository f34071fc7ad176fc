"""Sessions that dropped and came back although nothing was done to them."""

from itertools import pairwise

from ..analysis.frr.sessions import Session, sessions
from ..analysis.targets import target_links, target_nodes
from ..model.fabric import Port
from ..model.intent import Intent
from ..model.recording import StepRecord
from ..model.scenario import Apply, Drain, Fail
from .base import StepContext


def dropped_unasked(context: StepContext) -> list[Session]:
    before = _record_before(context)
    if not before:
        return []
    touched = _touched(context.intent, before, context.record)
    earlier = sessions(context.intent.fabric, before.snapshot, context.baseline)
    # A session that is not on one cable can be cut by a fault anywhere.
    disturbed = bool(touched) or any(session.down_reason for session in earlier if session.port)
    return [
        now
        for then in earlier
        if (now := context.sessions[then.node].get(then.neighbor.name))
        and now.neighbor.established
        and now.neighbor.drops > then.neighbor.drops
        and then.should_be_up
        and now.should_be_up
        and not {now.node, now.peer, now.port, now.peer_port} & touched
        and (now.port or not disturbed)
    ]


def _record_before(context: StepContext) -> StepRecord | None:
    """FRR's counters run on from one scenario into the next, so the baseline's will not always do."""
    recording = context.recording
    if recording.reference_baseline and context.record.step.action is None:
        return None  # A deployed lab is checked as it stands, and what was done to it is not recorded.
    if context.previous is not recording.baseline:
        return context.previous
    records = [recording.baseline, *(record for scenario in recording.scenarios for record in scenario.steps)]
    return next((before for before, record in pairwise(records) if record is context.record), None)


def _touched(intent: Intent, before: StepRecord, record: StepRecord) -> set[str | Port]:
    """What the step acted on, and what an undo since the record before may have acted on."""
    conditions = before.snapshot.conditions
    touched: set[str | Port] = {*conditions.reconfigured, *conditions.drained_nodes, *conditions.drained_ports}
    touched.update(node for node, _ in conditions.crashed)
    touched.update(record.snapshot.deaths)
    action = record.step.action
    if isinstance(action, Apply):
        touched.update(action.configs)
    if isinstance(action, Fail | Drain) and action.target.kind == "link":
        touched.update(port for link in target_links(action.target, intent.fabric) for port in link)
    elif isinstance(action, Fail | Drain):
        touched.update(target_nodes(action.target, intent))
    return touched
