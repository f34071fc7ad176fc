"""How much of a command's processor time is fabriclab's own, and is not shared out among the cores."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fabriclab.common.forks import WORKER

from .measuring import FABRICLAB

_SAMPLE_S = 0.25
_TICKS = os.sysconf("SC_CLK_TCK")


class Spent(NamedTuple):
    seconds: float
    machine_s: float
    """The processor time of everything on the machine, since a lab's processes are accounted to no parent."""
    serial_s: float
    """That of all fabriclab's Python processes, except those that have one share of a job."""

    def predicted_s(self, cores: int) -> float:
        """By Amdahl's law. It leaves out the waits for FRR's timers."""
        return self.serial_s + (self.machine_s - self.serial_s) / cores


def spent(*words: object, cores: int | None = None) -> Spent:
    """Run `fabriclab`, which must succeed. A process is counted up to the last sample before it ends."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = ["taskset", "-c", ",".join(map(str, allowed)), FABRICLAB, *map(str, words)]
    began, busy, ticks = time.monotonic(), _machine_s(), dict[Path, int]()
    others: set[str] = set()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            ticks |= {process: used for process in _ours(run.pid, others) if (used := _serial_ticks(process))}
            with suppress(subprocess.TimeoutExpired):
                run.wait(_SAMPLE_S)
    if run.returncode:
        raise RuntimeError(f"`fabriclab {' '.join(map(str, words))}` ended with status {run.returncode}")
    return Spent(time.monotonic() - began, _machine_s() - busy, sum(ticks.values()) / _TICKS)


def _ours(first: int, others: set[str]) -> list[Path]:
    """The command's Python processes. No other program starts one, so the routers need not be looked into."""
    found = [Path(f"/proc/{first}")]
    for process in found:
        with suppress(OSError):
            listed = {
                child for task in (process / "task").iterdir() for child in (task / "children").read_text().split()
            }
            for child in listed - others:
                with suppress(OSError):
                    if Path("/proc", child, "exe").samefile(sys.executable):
                        found.append(Path("/proc", child))
                    else:
                        others.add(child)
    return found


def _serial_ticks(process: Path) -> int:
    with suppress(OSError):
        name, _, rest = (process / "stat").read_bytes().partition(b"(")[2].rpartition(b")")
        return 0 if name == WORKER else sum(map(int, rest.split()[11:13]))
    return 0


def _machine_s() -> float:
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / _TICKS
