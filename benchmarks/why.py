"""`why` on a stored run of 100 routers, from the start of its process, against `report` on the same folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from .measuring import FABRICLAB, Row, output_of, timed

LAB = Path(__file__).parent / "labs/queried.yml"
LIMIT_S = 2
REPEATS = 5
# Each has the words after the folder, and whether the node has a route.
QUESTIONS = {
    "a route across the fabric": (["pod4-leaf19", "pod1-leaf1"], True),
    "a route that a failure took away": (["pod4-leaf19", "pod1-leaf1", "--step", "leaf:1"], False),
}


def require_right(folder: str, words: list[str], has_route: bool) -> None:
    answer = json.loads(output_of(FABRICLAB, "why", folder, *words, "--format", "json"))
    if bool(answer["route"]) != has_route:
        raise RuntimeError(f"wrong answer to `why {' '.join(words)}`: {answer['summary']}")


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        timed("run", LAB, "--out", folder)
        slowest = 0.0
        for question, (words, has_route) in QUESTIONS.items():
            require_right(folder, words, has_route)
            seconds = median(timed("why", folder, *words) for _ in range(REPEATS))
            slowest = max(slowest, seconds)
            yield Row(f"`why` on 100 routers and 5 steps, {question}", seconds, "s", "limit", LIMIT_S)
        yield Row("the slower of those", slowest, "s", "`report` on that run", timed("report", folder), 0.25)
