"""Rolling a change out and back on one lab, and then booting the changed lab afresh."""

from collections.abc import Sequence
from dataclasses import replace

from ...harness.runner import Runner
from ...labfile.revision import load_lab_at
from ...model.errors import FabriclabError, InputError
from ...model.intent import Intent
from ...model.recording import Recording
from ...store import folder as store
from ..base import Options, RunReport
from .change import with_stranded_nodes
from .plan import lab_to_boot, last_stage, plan_rollout


def rollout(
    before: str, after: str, options: Options, *, stages: Sequence[str] = (), by: str = "node", drain: bool = False
) -> RunReport:
    """One lab runs at a time. The fresh boot is recorded with the last stage."""
    first, second = (options.accept(load_lab_at(reference, options.overrides)) for reference in (before, after))
    second = with_stranded_nodes(first, second)
    lab, scenario = plan_rollout(first, second, stages, by, drain)
    if options.backend != "netns" and any(
        step.intent and _cables(step.intent) != _cables(lab.intent) for step in scenario.steps
    ):
        raise InputError("only the netns backend can add or remove a node or a link; leave --backend out")
    store.prepare(options.out, store.RECORDING)
    with Runner(lab, options.backend_options, options.progress) as runner:
        record = runner.run(scenario)
    recording, steps, last = runner.recording, list(record.steps), last_stage(scenario)
    if last < len(steps):
        options.progress("booting AFTER afresh, to compare it with the changed lab")
        try:
            with Runner(lab_to_boot(lab, second), options.backend_options, options.progress) as fresh:
                steps[last] = replace(steps[last], fresh_boot=fresh.recording.baseline)
                recording = _with_new_routers(recording, fresh.recording)
        except FabriclabError as error:
            record = replace(record, error=record.error or f"AFTER could not be booted afresh: {error}")
    return RunReport(replace(recording, scenarios=(replace(record, steps=tuple(steps)),)), options.checks)


def _cables(intent: Intent) -> object:
    return intent.fabric.nodes.keys(), intent.fabric.peer_of


def _with_new_routers(recording: Recording, fresh: Recording) -> Recording:
    """Only the fresh boot has had the new routers running when it asked which FRR they run."""
    old, environment = recording.intent.fabric.nodes, recording.environment
    runs = (
        replace(run, nodes=tuple(name for name in run.nodes if (name in old) == (source is recording)))
        for source in (recording, fresh)
        for run in source.environment.frr
    )
    return replace(recording, environment=replace(environment, frr=tuple(run for run in runs if run.nodes)))
