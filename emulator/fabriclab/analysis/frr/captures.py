"""Which routers' BGP updates must be captured, because an expectation is about the attributes that they send."""

from collections.abc import Iterable
from dataclasses import replace

from ...model.expectation import Advertises, Expectation
from ...model.fabric import Fabric, NodeKind
from ...model.lab import LabSpec
from ..targets import matching

SMALL_LAB_ROUTERS = 64


def senders_in(expectations: Iterable[Expectation], fabric: Fabric) -> tuple[str, ...]:
    patterns = dict.fromkeys(
        each.node for each in expectations if isinstance(each, Advertises) and each.names_attributes
    )
    found = dict.fromkeys(name for pattern in patterns for name in matching(pattern, fabric.nodes))
    return tuple(name for name in found if fabric.nodes[name].kind is NodeKind.ROUTER)


def captured_routers(lab: LabSpec) -> tuple[str, ...]:
    of_steps = (each for scenario in lab.scenarios for step in scenario.steps for each in step.expectations)
    return tuple(dict.fromkeys((*lab.captured, *senders_in((*lab.expectations, *of_steps), lab.intent.fabric))))


def capturing_all(lab: LabSpec) -> LabSpec:
    """A script may give any expectation at any time. In a large lab, listening to every router would cost too much."""
    routers = tuple(name for name, node in lab.intent.fabric.nodes.items() if node.kind is NodeKind.ROUTER)
    return replace(lab, captured=routers) if len(routers) <= SMALL_LAB_ROUTERS else lab
