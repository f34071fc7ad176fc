"""From a lab file's `fail` and `drain` entries to the model."""

from ..analysis.targets import parse_target, target_links, target_nodes
from ..model.fabric import NodeKind
from ..model.intent import Intent
from ..model.scenario import Drain, Fail, FaultMode, Target
from .document import Place
from .sections.scenarios import FaultSection
from .unshown import refuse_unshown_target

_LINK_MODES = (FaultMode.FLAP, FaultMode.SILENT, FaultMode.SWAP, FaultMode.KEY_MISMATCH)
_NODE_MODES = (FaultMode.CRASH, FaultMode.RESTART)


def read_target(text: str, intent: Intent, place: Place) -> Target:
    with place.blamed():
        target = parse_target(text.split())
        refuse_unshown_target(target, intent)
        if target.kind == "link":
            target_links(target, intent.fabric)
        else:
            target_nodes(target, intent)
    return target


def read_fault(section: FaultSection, intent: Intent, place: Place) -> Fail | Drain | None:
    if section.drain is not None:
        return Drain(read_target(section.drain, intent, place / "drain"))
    if section.fail is None:
        return None
    target = read_target(section.fail, intent, place / "fail")
    other = None if section.swap_with is None else read_target(section.swap_with, intent, place / "swap_with")
    fault = Fail(target, section.mode, section.loss, section.one_way, section.flaps, other, section.daemon)
    if problem := _misfit(fault, intent):
        raise (place / "mode").error(problem)
    return fault


def read_start(sections: tuple[FaultSection, ...], intent: Intent, place: Place) -> tuple[Fail | Drain, ...]:
    faults = []
    for index, section in enumerate(sections):
        fault = read_fault(section, intent, place / index)
        if fault is None:
            raise (place / index).error("write `fail: TARGET` or `drain: TARGET`")
        if section.mode in (FaultMode.FLAP, FaultMode.RESTART):
            raise (place / index / "mode").error(f"a {section.mode} does not last; make it a scenario's step")
        faults.append(fault)
    return tuple(faults)


def _misfit(fault: Fail, intent: Intent) -> str | None:
    fabric, target = intent.fabric, fault.target
    if fault.mode in (_NODE_MODES if target.kind == "link" else _LINK_MODES):
        return f"{fault.mode} does not apply to a {target.kind}"
    if fault.swap_with:
        cables = [target_links(each, fabric) if each.kind == "link" else [] for each in (target, fault.swap_with)]
        if [len(links) for links in cables] != [1, 1] or set(cables[0][0]) == set(cables[1][0]):
            return "a swap takes two different cables; among parallel ones, name the interface, as A:IF"
    if fault.mode is FaultMode.KEY_MISMATCH and not all(
        fabric.link_at[port].macsec for port, _ in target_links(target, fabric)
    ):
        return f"{target} does not run MACsec"
    if fault.mode in _NODE_MODES and all(
        fabric.nodes[name].kind in (NodeKind.HOST, NodeKind.BRIDGE) for name in target_nodes(target, intent)
    ):
        return f"{target} runs no daemons"
    return None
