"""A lab that stays up does not grow."""

import os
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

from fabriclab.api import Lab, start
from tests.live.processes import descendants, eventually, has_ended

CYCLES, WARM_UP = 200, 12
# Allocators keep what a peak needed. A leaked snapshot a step would be several times this.
SLACK_KIB = 4096
FAULTS = [
    (Lab.fail, "link leaf1 spine1"),
    (Lab.drain, "node spine2"),
    (Lab.fail, "node spine1"),
    (Lab.fail, "link leaf2 spine2"),
]


def in_use(others):
    """Processes, descriptors and anonymous memory, of the whole lab."""
    processes, descriptors, kib = 0, 0, 0
    for process in set(descendants(os.getpid())) - others:
        with suppress(OSError):
            folder = Path(f"/proc/{process}")
            processes += 1
            if not has_ended(process):
                descriptors += len(list((folder / "fd").iterdir()))
                kib += int((folder / "status").read_text().partition("RssAnon:")[2].split()[0])
    return processes, descriptors, kib


def test_memory_and_descriptors_stay_level(tmp_path):
    def run_cycles(count):
        for action, target in islice(cycle(FAULTS), count):
            action(lab, target).assert_passed()
            lab.restore().assert_passed()

    path = tmp_path / "lab.yml"
    path.write_text("version: 1\nname: cycled\nfabric: {kind: leaf-spine, leaves: 2, spines: 2}\n")
    others = set(descendants(os.getpid()))
    with start(path) as lab:
        run_cycles(WARM_UP)
        processes, descriptors, kib = before = in_use(others)
        run_cycles(CYCLES)
        print(f"processes, descriptors and KiB: {before} before, {in_use(others)} after")
        eventually(lambda: in_use(others)[0] <= processes and in_use(others)[1] <= descriptors)
        assert in_use(others)[2] <= kib + SLACK_KIB
