"""One link of 16 x 4: fail, settle, run every check with its probe packets, restore, settle."""

import time
from collections.abc import Iterator
from statistics import median

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge_step
from fabriclab.harness.runner import RESTORE, Runner
from fabriclab.labfile.load import command_step, load_lab
from fabriclab.model.result import Status
from fabriclab.model.scenario import StepSpec

from .measuring import Row, bare, deployed, leaf_spine, timed

LINKS = [("link", f"leaf{leaf}", "spine1") for leaf in range(1, 8)]


def rows() -> Iterator[Row]:
    with leaf_spine() as file:
        lab = load_lab(str(file))
        with Runner(lab, BackendOptions(), lambda _: None) as runner:
            in_a_run = median(cycle(runner, command_step(lab, {"fail": " ".join(link)})) for link in LINKS)
        yield Row("one link's cycle, within a run", in_a_run, "s", "bare", bare().seconds, 0.5)
        with deployed(file):
            by_hand = timed("fail", file, *LINKS[0]) + timed("check", file) + timed("restore", file)
        yield Row("the same, as three commands", by_hand, "s", "bare", bare().seconds, None)


def cycle(runner: Runner, failure: StepSpec) -> float:
    began, before = time.monotonic(), runner.latest
    verdict = judge_step(runner.recording, before, runner.perform(failure))
    runner.latest = runner.live.perform(RESTORE)
    if verdict.status is not Status.PASSED or runner.latest.unsettled:
        raise RuntimeError(f"{failure.name} did not pass, or its restoration did not settle")
    return time.monotonic() - began
