"""How long packets are lost during a fault: as the replayed tables predict, and as probes measure.

    python benchmarks/loss_windows.py [--frr ROOT] [--repeats N]

The two should agree within 25 ms or 20%, whichever is larger. It exits 1 if they do not.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table

from fabriclab.analysis.endpoints import endpoints
from fabriclab.analysis.probes import StreamLoss, stream_losses
from fabriclab.analysis.replay import Replay
from fabriclab.backends.base import BackendOptions
from fabriclab.checks.packets import TOLERANCE_MS, TOLERANCE_SHARE
from fabriclab.harness.runner import RESTORE, Runner
from fabriclab.labfile.load import command_step, load_lab


@dataclass(frozen=True)
class Case:
    name: str
    lab: str
    overrides: list[str]
    step: dict[str, object]


SMALL = ["fabric={kind: leaf-spine, leaves: 2, spines: 2}", "scenarios={}", "probes.watch=[{from: leaf1, to: leaf2}]"]
CASES = [
    Case("remote link failure", "leaf-spine", SMALL, {"fail": "link spine1 leaf2"}),
    Case(
        "silent drop under BFD",
        "leaf-spine",
        [*SMALL, "policy.bfd={}"],
        {"fail": "link spine1 leaf2", "mode": "silent"},
    ),
    Case(
        "slow conditional withdrawal",
        str(Path(__file__).parent / "labs/slow-withdrawal"),
        ["probes.watch=[{from: remote, to: pod}]"],
        {"fail": "link bag1 pod"},
    ),
]


def measure(case: Case, frr: str | None, repeats: int) -> Iterator[tuple[StreamLoss, float]]:
    """Each stream's loss, with how late events were stamped."""
    lab = load_lab(case.lab, case.overrides)
    with Runner(lab, BackendOptions(frr=frr), lambda _: None) as runner:
        ends = endpoints(lab.intent, runner.latest.snapshot)
        for _ in range(repeats):
            before, after = runner.latest, runner.perform(command_step(lab, case.step))
            assert after.transition and after.packets, f"{case.name} did not settle"
            replay = Replay(lab.intent, ends, before.snapshot, after.transition, after.snapshot)
            for loss in stream_losses(replay, after.transition.started, after.packets.streams):
                yield loss, after.transition.lateness_ms
            runner.perform(RESTORE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frr")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    table = Table("Fault", "Streams", "Predicted, ms", "Probed, ms", "Worst gap, ms", "Of allowed", "Stamps late, ms")
    agreed = True
    for case in CASES:
        losses, lateness = zip(*measure(case, arguments.frr, arguments.repeats), strict=True)
        predicted, probed = [loss.possible_ms for loss in losses], [loss.probed_ms for loss in losses]
        gaps = [abs(model - real) for model, real in zip(predicted, probed, strict=True)]
        used = max(gap / max(TOLERANCE_MS, TOLERANCE_SHARE * model) for gap, model in zip(gaps, predicted, strict=True))
        agreed &= used <= 1 and min(probed) > 0
        spans = (f"{min(times):.0f} to {max(times):.0f}" for times in (predicted, probed))
        table.add_row(case.name, str(len(losses)), *spans, f"{max(gaps):.1f}", f"{used:.2f}", f"{max(lateness):.1f}")
    Console(width=140).print(table)
    sys.exit(not agreed)


if __name__ == "__main__":
    main()
