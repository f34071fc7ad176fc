"""What the benchmarks share: a row of the table, the baselines, and timing the command."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

FABRICLAB = Path(sys.executable).with_name("fabriclab")
_PEERS = Path(__file__).with_name("peers.py")


@dataclass(frozen=True)
class Row:
    measure: str
    value: float | None
    """None if it could not be measured here."""
    unit: str
    against: str
    """Says what `reference` is, or why nothing was measured."""
    reference: float = 1.0
    target: float | None = 1.0
    """The most that `value / reference` may be."""

    @property
    def missed(self) -> bool:
        return self.value is not None and self.target is not None and self.value > self.target * self.reference


class Cost(NamedTuple):
    seconds: float
    mib_per_router: float


def typical(measure: Callable[..., tuple[float, ...]], *arguments: object) -> tuple[float, ...]:
    """The medians of three runs, if a run takes under a minute. The first figure of a run is its seconds."""
    runs = [measure(*arguments)]
    runs += [measure(*arguments) for _ in range(2 if runs[0][0] < 60 else 0)]
    return tuple(map(median, zip(*runs, strict=True)))


def typical_seconds(*words: object) -> float:
    return typical(lambda: (timed(*words),))[0]


def in_own_process(measure: Callable[..., tuple[float, ...]], *arguments: object) -> tuple[float, ...]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


@cache
def peer(name: str, leaves: int, spines: int) -> Cost:
    """It is measured only once, however many rows use it."""
    return Cost(*typical(lambda: Cost(**json.loads(output_of(sys.executable, _PEERS, name, leaves, spines)))))


def bare(leaves: int = 16, spines: int = 4) -> Cost:
    return peer("bare", leaves, spines)


@contextmanager
def leaf_spine(leaves: int = 16, spines: int = 4, ip: str = "dual") -> Iterator[Path]:
    """The smallest lab file for that fabric, with a name that no deployed lab has."""
    with TemporaryDirectory(prefix="bench-") as folder:
        fabric = {"kind": "leaf-spine", "leaves": leaves, "spines": spines, "ip": ip}
        file = Path(folder, "lab.yml")
        name = file.parent.name.replace("_", "0")
        file.write_text(json.dumps({"version": 1, "name": name, "fabric": fabric}))
        yield file


@contextmanager
def deployed(lab: Path) -> Iterator[float]:
    """Deploy a lab, and yield the seconds that `deploy` took."""
    try:
        yield timed("deploy", lab)
    finally:
        subprocess.run([FABRICLAB, "destroy", lab], capture_output=True, check=False)


def timed(*words: object) -> float:
    """The seconds that a whole `fabriclab` command takes. It must succeed."""
    began = time.monotonic()
    output_of(FABRICLAB, *words)
    return time.monotonic() - began


def output_of(*words: object) -> str:
    command = list(map(str, words))
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(command)}` ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
