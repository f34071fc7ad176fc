"""What the benchmarks share: a row of the table, the baselines, and timing the command."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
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


def typical(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def repeats(leaves: int) -> int:
    return 3 if leaves <= 16 else 1


def peer(name: str, leaves: int, spines: int) -> Cost:
    return Cost(**json.loads(output_of(sys.executable, _PEERS, name, leaves, spines)))


def bare(leaves: int = 16, spines: int = 4) -> Cost:
    """The bare FRR baseline. It is measured only once, however many rows use it."""
    return _bare(leaves, spines)


@cache
def _bare(leaves: int, spines: int) -> Cost:
    return typical(peer("bare", leaves, spines) for _ in range(repeats(leaves)))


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
