"""The interface between the harness and a backend, and what a backend needs from the machine.

A backend runs in the supervisor's process. `fabriclab doctor` lists its requirements.
"""

import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from ..common.progress import Progress
from ..model.errors import FabriclabError
from ..model.fabric import Link
from ..model.recording import FrrRun, Problem
from ..model.topology import ExecLine, Topology
from .exec_lines import SetupCall

HOST_FRR = "host"
Cabled = Callable[[Mapping[str, int]], None]
"""Called once the links exist, with the descriptor of each node's network namespace."""


@dataclass(frozen=True)
class Requirement:
    name: str
    found: str
    advice: str | None = None
    """What the user should do about it. None if the requirement is met."""
    optional: bool = False
    """True if labs can start without it."""

    @property
    def blocks(self) -> bool:
        return self.advice is not None and not self.optional


def require_all(requirements: Iterable[Requirement]) -> None:
    lacking = [each for each in requirements if each.blocks]
    if lacking:
        raise FabriclabError("\n".join(f"{each.name}: {each.found}\n  try: {each.advice}" for each in lacking))


def exabgp_package() -> Path:
    """The folder of the installed ExaBGP package. It is pure Python, so nodes and images can use this copy."""
    package = importlib.util.find_spec("exabgp")
    if not (package and package.origin):
        raise FabriclabError("ExaBGP is missing from this Python environment; install fabriclab again")
    return Path(package.origin).parent


@dataclass(frozen=True)
class PulledImage:
    root: Path
    digest: str


@dataclass(frozen=True)
class BackendOptions:
    name: str = "netns"
    frr: str | None = None
    """`HOST_FRR` or a root file system for netns, an image for containerlab."""
    attach: bool = False
    """Use containers that the user deployed, and leave them running."""
    kernel: str = "auto"
    """`host`, `guest`, or `auto` for a guest only where the host lacks what the lab needs."""
    needs: tuple[str, ...] = ()
    """Kernel features that an earlier start found the lab to need."""
    images: Mapping[str, PulledImage] = field(default_factory=dict)
    """The pulled images that the netns backend is to run, by the name that the lab gives each."""
    together: bool = False
    """The netns backend starts all sessions at once, and lets the first routes spread in batches."""


class RunningNode(Protocol):
    @property
    def network(self) -> int:
        """A descriptor of the node's network namespace. It stays valid through a power cycle."""

    @property
    def root(self) -> Path:
        """The node's file system as the supervisor sees it. FRR's sockets are in `run/frr` below it."""

    @property
    def problems(self) -> Sequence[Problem]:
        """Config lines that FRR rejected, and `exec` lines that failed, at its last start."""

    @property
    def setup_calls(self) -> Sequence[SetupCall]:
        """What the lab's set-up script has changed in the node."""

    def command(self, words: Sequence[str]) -> list[str]:
        """The command line with which the supervisor runs `words` inside the node."""

    def daemons(self) -> dict[str, bool]:
        """Each daemon that the node should run (`exabgp` too), and whether it is alive."""

    def restarted_by_watchfrr(self) -> list[str]:
        """The daemons that have died since we first asked, and are alive only because watchfrr replaced them."""

    def log(self, daemon: str) -> str:
        """The last lines of a daemon's output."""

    def kill_daemon(self, daemon: str) -> None:
        """Kill a daemon, and wait until it is gone. Nothing restarts it automatically."""

    def start_daemon(self, daemon: str) -> None:
        """Start a daemon, and wait until it has loaded the node's current config file."""

    def power_off(self) -> None:
        """End every process at once. The harness takes the links down."""

    def power_on(self) -> None:
        """Boot from the topology's files and a clean network state. The harness has brought the links up."""

    def set_up_devices(self, lines: Sequence[ExecLine], now: Sequence[ExecLine]) -> None:
        """Take `lines` as its `exec` lines from here on, and run some of them now."""


@runtime_checkable
class Recabling(Protocol):
    """A backend that can change the nodes and links of a lab that it has started."""

    @property
    def spares(self) -> Mapping[str, RunningNode]:
        """The nodes that only `Topology.later` has. They are powered off, and have no ports."""

    def plug(self, link: Link) -> None:
        """Make the link's two ports, and leave them down."""

    def unplug(self, link: Link) -> None:
        """Delete the link's two ports."""


class Backend(Protocol):
    def requirements(self) -> list[Requirement]:
        """Everything that the backend needs from this machine, whether it is met or not."""

    def isolate(self) -> None:
        """Enter the lab's own namespaces, before the supervisor starts any thread.

        It may fork: it returns in the child, and the parent waits and exits with the child's status.
        Afterwards the machine's files may be read-only, except through descriptors opened before.
        """

    def start(self, topology: Topology, progress: Progress, cabled: Cabled) -> dict[str, RunningNode]:
        """Return once links are up, `exec` lines have run, and every daemon has loaded its config.

        It calls `cabled` between making the links and booting the nodes, unless it only attaches.
        """

    def run_setup(self, topology: Topology) -> list[Problem]:
        """Run the topology's set-up script on the started nodes, and return what went wrong outside them."""

    def features_asked_for(self) -> set[str]:
        """The kernel features that the nodes' `exec` lines have tried to use so far."""

    def versions(self) -> dict[str, str]:
        """The version of `frr`, and of `exabgp` if the lab runs it."""

    def frr(self) -> tuple[FrrRun, ...]:
        """Which FRR release runs on the routers of each image."""

    def stop(self) -> None:
        """Remove whatever would outlive the supervisor."""
