"""Booting a mutant once, keeping what was seen, and judging that as `run` and `diff` do.

A mutant's folder holds `lab`, the files that ran; the recording, so that `fabriclab report` and `fabriclab diff`
take the folder; and `connections.json`, which is written last.
"""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.probes.tool import start_tool
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Severity, Status
from fabriclab.store.folder import RECORDING, packed, read_recording
from fabriclab.workflows.diff.behaviour import behaviour_of
from fabriclab.workflows.diff.compare import compare
from fabriclab.workflows.diff.model import Comparison

from . import connections
from .blame import Blame, accused, blame_of
from .mutants import SERVICES, Mutant, read_files

CONNECTIONS = "connections.json"
_REPOSITORY = Path(__file__).parents[3]


@dataclass(frozen=True)
class Trial:
    mutant: Mutant
    lost: tuple[str, ...]
    """The pairs of addresses between which a connection fails that works in the original."""
    run: int
    """The exit status, as is `diff`."""
    diff: int
    codes: tuple[str, ...]
    """Of `run`'s failures and errors."""
    blame: Blame | None
    """None for an original."""
    accused: tuple[str, ...]
    """The lines of innocent nodes that findings name."""


def is_kept(mutant: Mutant, keep: Path) -> bool:
    return (keep / mutant.name / CONNECTIONS).exists() and read_files(keep / mutant.name / "lab") == mutant.files()


def topology_of(mutant: Mutant, keep: Path) -> Path:
    return keep / mutant.name / "lab" / f"{mutant.lab}.clab.yml"


def worked(mutant: Mutant, keep: Path) -> dict[str, int]:
    return json.loads((keep / mutant.name / CONNECTIONS).read_text())


def boot(mutant: Mutant, keep: Path) -> None:
    folder = keep / mutant.name
    shutil.rmtree(folder, ignore_errors=True)
    for name, text in mutant.files().items():
        (folder / "lab" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "lab" / name).write_text(text)
    lab = load_lab(str(topology_of(mutant, keep)), ())
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(_REPOSITORY)]))
    with patch.dict(os.environ, PYTHONPATH=path), Runner(lab, BackendOptions(), lambda _: None) as runner:
        # The recording comes first, so that these connections cannot change what the commands would have seen.
        recording = runner.run_all(lab.scenarios)
        requests, answers = start_tool(runner.live, connections.__name__, [json.dumps(SERVICES[mutant.lab])])
        with requests, answers:
            census = json.load(answers)
    (folder / RECORDING).write_bytes(packed(recording))
    (folder / CONNECTIONS).write_text(json.dumps(census, indent=0, sort_keys=True))


def trials(mutants: Sequence[Mutant], keep: Path) -> Iterator[Trial]:
    """Each lab's original comes before its mutants. Only what `keep` lacks is booted."""
    originals, warned = {}, {}
    for mutant in dict.fromkeys([*map(Mutant, sorted({mutant.lab for mutant in mutants})), *mutants]):
        if not is_kept(mutant, keep):
            boot(mutant, keep)
        recording = read_recording(keep / mutant.name)
        result = judge(recording)
        behaviour, now = behaviour_of(recording, result), worked(mutant, keep)
        original, before = originals.setdefault(mutant.lab, (behaviour, now))
        checks = (check for scenario in result.scenarios for step in scenario.steps for check in step.checks)
        findings = [each for check in checks for each in check.findings]
        codes = {each.code for each in findings if each.severity is not Severity.WARNING}
        usual = warned.setdefault(mutant.lab, {each.code for each in findings})
        findings = [each for each in findings if each.code not in usual or each.severity is not Severity.WARNING]
        yield Trial(
            mutant,
            tuple(pair for pair, count in before.items() if now.get(pair, 0) < count),
            _exit_status(result.status),
            _exit_status(compare(Comparison(original, behaviour)).status),
            tuple(sorted(codes)),
            blame_of(mutant, findings) if mutant.line else None,
            accused(mutant, findings) if mutant.line else (),
        )


def _exit_status(status: Status) -> int:
    return {Status.PASSED: 0, Status.FAILED: 1}.get(status, 2)


def summary(tried: Sequence[Trial]) -> str:
    originals = [each for each in tried if not each.mutant.line]
    mutants = sorted((each for each in tried if each.mutant.line), key=lambda each: each.mutant.name)
    lines = [f"{each.mutant}: run exits {each.run} {' '.join(each.codes)}" for each in originals]
    for lab in (*(each.mutant.lab for each in originals), "all"):
        own = [each for each in mutants if lab in (each.mutant.lab, "all")]
        losing = [each for each in own if each.lost]
        lines.append(
            f"{lab}: {len(own)} mutants, of which {len(losing)} lose traffic; "
            f"run {_caught([each.run for each in losing])}; diff {_caught([each.diff for each in losing])}"
        )
    for command in ("diff", "run"):
        missed = [each for each in mutants if each.lost and not getattr(each, command)]
        lines += ["", f"{command} misses {len(missed)}"]
        lines += (f"  {each.mutant} loses {len(each.lost)} pairs, such as {each.lost[0]}" for each in missed)
    alarms = [each for each in mutants if each.run and not each.lost]
    lines += ["", f"run does not pass {len(alarms)} that lose no connection"]
    for codes in sorted({each.codes for each in alarms}):
        lines.append(f"  {', '.join(codes) or 'no finding'}")
        lines += (f"    {each.mutant}" for each in alarms if each.codes == codes)
    return "\n".join([*lines, "", *_blame([each for each in mutants if each.run])])


def _blame(caught: Sequence[Trial]) -> Iterator[str]:
    yield f"of the {len(caught)} that run does not pass"
    for blame in Blame:
        count = sum(each.blame is blame for each in caught)
        yield f"  it {blame} for {count} ({count / max(len(caught), 1):.1%})"
    yield from (f"    {each.mutant}: {', '.join(each.codes)}" for each in caught if each.blame is Blame.MISSED)
    yield f"  it names a line of an innocent node for {sum(bool(each.accused) for each in caught)}"
    yield from (f"    {each.mutant}: {', '.join(each.accused)}" for each in caught if each.accused)


def _caught(statuses: Sequence[int]) -> str:
    caught = len(statuses) - statuses.count(0)
    return f"catches {caught} ({caught / max(len(statuses), 1):.1%}; {statuses.count(2)} by exit 2)"
