"""The `fabriclab` fixture. pytest loads this for every project, so it imports nothing until a test asks for a lab."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

import pytest

if TYPE_CHECKING:
    from .api import Lab


class StartLab(Protocol):
    def __call__(
        self, lab: str | os.PathLike[str], overrides: Mapping[str, object] | None = None, *, frr: str | None = None
    ) -> "Lab": ...


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fabriclab")
    group.addoption("--fabriclab-backend", choices=["netns", "containerlab"], default="netns", help="What runs labs.")
    group.addoption("--fabriclab-frr", help="Another FRR: a root file system, or an image for containerlab.")


@pytest.fixture
def fabriclab(pytestconfig: pytest.Config) -> Iterator[StartLab]:
    """Call it with a lab for a private copy whose baseline has passed. The copy ends with the test."""
    from .api import start

    def start_lab(
        lab: str | os.PathLike[str], overrides: Mapping[str, object] | None = None, *, frr: str | None = None
    ) -> "Lab":
        __tracebackhide__ = True
        backend, default_frr = (pytestconfig.getoption(f"fabriclab_{name}") for name in ("backend", "frr"))
        running = labs.enter_context(start(lab, overrides, backend=backend, frr=frr or default_frr))
        running.baseline.assert_passed()
        return running

    with ExitStack() as labs:
        yield start_lab
