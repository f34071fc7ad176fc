"""Region-to-region throughput after each single long-haul link failure, against the optimum and plain ECMP.

    python benchmarks/ucmp.py [ROOTFS]

Each lab runs twice on real routers: with its own policy, and with `policy.ucmp: none`. ROOTFS holds another FRR.
"""

import sys
from collections.abc import Iterator

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge_step
from fabriclab.common.units import rounded_speed
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.model.fabric import Link
from fabriclab.model.load import Load
from fabriclab.model.recording import StepRecord
from fabriclab.model.scenario import Fail, Restore, StepSpec, Target

LABS = ("bag", "bag-spread")


def running(name: str, *overrides: str, frr: str | None = None) -> Runner:
    return Runner(load_lab(name, ["probes.flows=0", *overrides]), BackendOptions(frr=frr), lambda _: None)


def load_of(runner: Runner, record: StepRecord) -> Load:
    load = judge_step(runner.recording, None, record).load
    if load is None or record.unsettled:
        raise RuntimeError(f"{record.step.name}: the lab did not settle, or its load could not be computed")
    return load


def long_haul_failures(runner: Runner) -> Iterator[tuple[Link, Load]]:
    """Fail each long-haul link in turn. A link stays down until the caller asks for the next result."""
    for link in runner.recording.intent.fabric.links:
        if link.long_haul:
            failure = StepSpec(f"fail {link}", Fail(Target("link", (str(link.a), str(link.b)))))
            yield link, load_of(runner, runner.perform(failure))
            runner.perform(StepSpec("restore", Restore()))


def measure(name: str, *overrides: str, frr: str | None) -> dict[str, Load]:
    with running(name, *overrides, frr=frr) as runner:
        print(f"{name} {' '.join(overrides)}: {runner.recording.environment.versions}", file=sys.stderr)
        loads = {"none": load_of(runner, runner.recording.baseline)}
        return loads | {f"{link} ({rounded_speed(link.speed or 0)})": load for link, load in long_haul_failures(runner)}


def main(frr: str | None = None) -> None:
    print("| Lab | Failed link | Optimum | UCMP | Plain ECMP | ECMP as predicted |\n|---|---|--:|--:|--:|--:|")
    for name in LABS:
        weighted, plain = measure(name, frr=frr), measure(name, "policy.ucmp=none", frr=frr)
        for failure, load in weighted.items():
            optimum = load.optimum or float("nan")
            shares = (f"{rate / optimum:.1%}" for rate in (load.throughput, plain[failure].throughput, load.ecmp or 0))
            print(f"| `{name}` | {failure} | {rounded_speed(optimum)} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
