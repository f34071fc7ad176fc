"""What the `lossless` check, with its search for deadlocks, adds to judging a step of 1,000 routers.

The fabric is that of `analysis`, with settings for every switch. Both figures are processor time in one process, so
that a busy machine slows them alike: that of the check, and that of all the other checks of the step.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from fabriclab.checks.context import StepContext
from fabriclab.checks.extent import extent_of
from fabriclab.checks.lossless import check
from fabriclab.checks.registry import lab_checks
from fabriclab.common.memory import gc_paused
from fabriclab.inputs.document import read_yaml
from fabriclab.inputs.validation import validate
from fabriclab.labfile.lossless import LosslessSection, read_lossless

from .analysis import FULL, record
from .measuring import Row, in_own_process, typical

SETTINGS = """
detour: {}
switches:
  ecn: {min: 150KB, max: 1.5MB}
  pause_at: 4MB
  ets: {0: 10%, 3: 60%, 4: 30%, 6: strict}
  headroom: auto
  cable_m: 100
  buffer: 1GB
"""


def run(routers: int) -> tuple[float, float]:
    """Return the seconds of the check, and those of the other checks."""
    plain, place = record(routers, None), read_yaml(SETTINGS, "lab.yml")
    lossless = read_lossless(plain.intent.fabric, {}, validate(LosslessSection, place), place)
    context = StepContext(replace(plain.recording, intent=replace(plain.intent, lossless=lossless)), None, plain.record)
    others = [each for each in lab_checks() if each is not check]
    with gc_paused():  # As when a step is judged.
        started = time.process_time()
        for each in others:
            context.verdict_of(each)
        extent_of(context)
        judged = time.process_time()
        verdict = check(context)
        seconds = time.process_time() - judged
    if not verdict.checked or any(each.code != "lossless-unknown" for each in verdict.findings):
        raise RuntimeError(f"wrong verdict: {verdict}")
    return seconds, judged - started


def rows() -> Iterator[Row]:
    seconds, others = typical(in_own_process, run, FULL)
    yield Row(f"the lossless check of {FULL:,} routers", seconds, "s", "the other checks", others, target=0.1)
