"""The fixtures. pytest loads this for every project, so it imports nothing until a test asks for a lab."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Protocol

import pytest

if TYPE_CHECKING:
    from .api.lab import Lab, LabPool
    from .checks.registry import CheckSource


class StartLab(Protocol):
    def __call__(
        self,
        lab: str | os.PathLike[str],
        overrides: Mapping[str, object] | None = None,
        *,
        frr: str | None = None,
        checks: "Iterable[CheckSource]" = (),
    ) -> "Lab": ...


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fabriclab")
    group.addoption("--fabriclab-backend", choices=["netns", "containerlab"], default="netns", help="What runs labs.")
    group.addoption("--fabriclab-kernel", choices=["auto", "host", "guest"], default="auto", help="As --kernel.")
    group.addoption("--fabriclab-frr", help="Another FRR: a root file system, or an image for containerlab.")


@pytest.fixture
def fabriclab(pytestconfig: pytest.Config) -> Iterator[StartLab]:
    """Call it with a lab for a private copy whose baseline has passed. The copy ends with the test."""
    with _new_pool() as pool:
        yield _starter(pool, pytestconfig)


@pytest.fixture
def fabriclab_shared(_fabriclab_pool: "LabPool", pytestconfig: pytest.Config) -> Iterator[StartLab]:
    """As `fabriclab`, but a module's tests use one copy of each lab. Each test gets it at its baseline."""
    yield _starter(_fabriclab_pool, pytestconfig)
    _fabriclab_pool.give_back()


@pytest.fixture(scope="module")
def _fabriclab_pool() -> Iterator["LabPool"]:
    with _new_pool() as pool:
        yield pool


def _new_pool() -> "closing[LabPool]":
    from .api.lab import LabPool

    return closing(LabPool())


def _starter(pool: "LabPool", config: pytest.Config) -> StartLab:
    from .api.workflows import options_of

    def start_lab(
        lab: str | os.PathLike[str],
        overrides: Mapping[str, object] | None = None,
        *,
        frr: str | None = None,
        checks: "Iterable[CheckSource]" = (),
    ) -> "Lab":
        __tracebackhide__ = True
        backend, kernel, default_frr = (config.getoption(f"fabriclab_{name}") for name in ("backend", "kernel", "frr"))
        running = pool.take(lab, options_of(overrides, checks, backend, kernel, frr or default_frr))
        running.baseline.assert_passed()
        return running

    return start_lab
