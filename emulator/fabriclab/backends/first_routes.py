"""Letting the first routes of a large generated lab spread in batches, which is much less work than one by one.

bgpd uses no path until zebra has confirmed its next hop. So with zebra paused, a router gathers its paths, and then
chooses, sends and installs each prefix once. No wait here need be exact: the lab is settled afterwards.
"""

import signal
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from ..model.lab import LabSpec
from ..model.topology import FRR_CONF
from . import processes
from .frr import END_MARK, START_MARK
from .node import EXABGP, BaseNode
from .pace import SLOWDOWN

_LARGE_LAB = 32
_LONG_QUEUE = "zebra dplane limit"  # With FRR's short queue, a zebra that gets many routes at once spins.
_STARTING_S = 3.0 * SLOWDOWN  # bgpd starts its sessions a second after the end of its config.
_LULL_S = 0.1  # Twice the time for which bgpd holds back work.
_LONGEST_PAUSE_S = 60.0


def starts_together(lab: LabSpec) -> bool:
    """Someone's scripts may wait for a session, and BFD would not survive the rush.

    Policy coverage counts the short-lived routes of a start, and this one has fewer.
    """
    topology = lab.topology
    is_hindered = not topology.is_generated or topology.has_bfd or lab.intent.min_coverage is not None
    return sum(FRR_CONF in node.files for node in topology.nodes.values()) >= _LARGE_LAB and not is_hindered


def hold_sessions(node: BaseNode) -> None:
    """Of a node that has just booted, by announcing more config."""
    node.tell_bgpd(START_MARK)


@contextmanager
def gathered(nodes: Sequence[BaseNode], injectors: Sequence[BaseNode]) -> Iterator[None]:
    """Start the sessions. Then the routers with many ports hear from their zebras, and last the others.

    ExaBGP, once refused, tries ever less often. So boot its nodes inside the block, where the routers listen.
    """
    bgpds = {node: process for node in nodes if (process := node.process("bgpd"))}
    zebras = {
        node: process for node in bgpds if _LONG_QUEUE in node.bound_config and (process := node.process("zebra"))
    }
    usual = median(len(node.ports) for node in nodes)
    early = [process for node, process in zebras.items() if len(node.ports) > usual]
    processes.becomes_true(lambda: not any(map(_will_call_zebra, reversed(zebras))), _STARTING_S)
    try:
        for node in bgpds:
            node.tell_bgpd(END_MARK)
            _signal([zebras[node]] if node in zebras else [], signal.SIGSTOP)
        processes.becomes_true(lambda: all(map(_has_session, list(bgpds)[-1:])), _STARTING_S)
        yield
        _await_lull([*filter(None, (node.process(EXABGP) for node in injectors)), *bgpds.values()])
        _signal(early, signal.SIGCONT)
        _await_lull([*early, *bgpds.values()])
    finally:
        _signal(zebras.values(), signal.SIGCONT)


def _will_call_zebra(node: BaseNode) -> bool:
    """A second after its start, FRR 10's bgpd asks zebra for MPLS labels, and does nothing until it has the answer."""
    return "bgp_start_label_manager" in node.ask("bgpd", "show event timers")


def _has_session(node: BaseNode) -> bool:
    return "state = Established" in node.ask("bgpd", "show bgp neighbors", seconds=_STARTING_S)


def _signal(daemons: Collection[Path], number: signal.Signals) -> None:
    for each in daemons:
        processes.send_signal(each, number)


def _await_lull(daemons: Collection[Path]) -> None:
    deadline, looks = time.monotonic() + _LONGEST_PAUSE_S, 0
    while looks < 2 and time.monotonic() < deadline:
        time.sleep(_LULL_S)
        looks = looks + 1 if all(processes.is_waiting(str(each)) for each in daemons) else 0
