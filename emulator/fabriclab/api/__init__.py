"""The public Python API: what `__all__` lists here keeps working in every later release.

with start("bag") as lab:
    lab.fail("link east-bag1 west-bag1").assert_passed()

assert diff("lab.yml@main", "lab.yml")
"""

from ..analysis.explain.model import Change, Event, Explanation, Hop
from ..checks.registry import check
from ..checks.step import BgpPath, EvpnPath, Fault, NextHop, Route, Step
from ..model.coverage import Coverage, Matched, PolicyEntry
from ..model.design import Design
from ..model.errors import FabriclabError, InputError, SettingError
from ..model.fabric import Link, Node, NodeKind, Port
from ..model.result import (
    Convergence,
    Finding,
    Loss,
    RouteChange,
    Severity,
    SourceLine,
    Status,
    Trace,
    TracedPath,
    TracedTunnel,
    TraceReason,
)
from ..topologies.draft import Draft
from ..topologies.family import Family
from ..topologies.parameters import Bundle, Count, FabricParameters
from ..topologies.size import Size
from .lab import Lab, start
from .results import Outcome, Result
from .workflows import coverage, diff, load, rollout, run, sweep

__all__ = [
    "BgpPath",
    "Bundle",
    "Change",
    "Convergence",
    "Count",
    "Coverage",
    "Design",
    "Draft",
    "Event",
    "EvpnPath",
    "Explanation",
    "FabricParameters",
    "FabriclabError",
    "Family",
    "Fault",
    "Finding",
    "Hop",
    "InputError",
    "Lab",
    "Link",
    "Loss",
    "Matched",
    "NextHop",
    "Node",
    "NodeKind",
    "Outcome",
    "PolicyEntry",
    "Port",
    "Result",
    "Route",
    "RouteChange",
    "SettingError",
    "Severity",
    "Size",
    "SourceLine",
    "Status",
    "Step",
    "Trace",
    "TraceReason",
    "TracedPath",
    "TracedTunnel",
    "check",
    "coverage",
    "diff",
    "load",
    "rollout",
    "run",
    "start",
    "sweep",
]
