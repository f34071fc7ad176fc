"""What it takes to turn a running lab into another."""

from collections.abc import Collection

from ..common.text import listed
from ..model.errors import InputError
from ..model.fabric import NodeKind
from ..model.lab import LabSpec
from ..model.recording import Snapshot
from ..model.scenario import Apply, StepSpec
from ..model.topology import FRR_CONF, NodeFile, NodeSpec, Topology

_LAB_FILES = ("lab.yml", "lab.yaml")


def changed_configs(running: LabSpec, now: Snapshot, wanted: LabSpec) -> StepSpec:
    """The step that applies each of `wanted`'s frr.conf files that is not in force."""
    require_only_configs_differ(running.topology, wanted.topology)
    configs = {
        name: config
        for name, config in frr_configs(wanted.topology).items()
        if (state := now.nodes.get(name)) is None
        or (state.router and config.content.decode(errors="replace") != state.router.config)
    }
    return StepSpec("apply " + (" ".join(configs) or "(nothing differs)"), Apply(configs), budget=running.budget)


def frr_configs(topology: Topology) -> dict[str, NodeFile]:
    return {name: node.files[FRR_CONF] for name, node in topology.nodes.items() if FRR_CONF in node.files}


def require_same_setup(before: Topology, after: Topology) -> None:
    if _setup(before) != _setup(after) or (after.setup and _cabling(before) != _cabling(after)):
        raise InputError(
            "the set-up script, a file beside it or the cabling differs, and a script runs only at the start"
        )


def _setup(topology: Topology) -> object:
    if not topology.setup:
        return None
    configs = {file.source for file in frr_configs(topology).values()}
    files = ((name, file) for name, file in topology.setup.inputs.items() if not name.endswith(_LAB_FILES))
    return topology.setup.script, {name: file.content for name, file in files if file.source not in configs}


def require_only_configs_differ(before: Topology, after: Topology) -> None:
    require_same_setup(before, after)
    if _cabling(before) != _cabling(after):
        raise InputError("the two labs have different nodes or links, and `apply` changes only frr.conf; try `rollout`")
    for name, node in after.nodes.items():
        require_same_software(before.nodes[name], node)
        if [line.command for line in node.exec] != [line.command for line in before.nodes[name].exec]:
            raise InputError(f"more than frr.conf differs on {name}, and `apply` changes nothing else; try `rollout`")


def require_same_software(before: NodeSpec, after: NodeSpec, recabled: Collection[str] = ()) -> None:
    """Refuse what a node only takes when it boots. The sysctls of `recabled` ports are set when those are made."""
    if after.kind is NodeKind.ROUTER and after.image != before.image:
        raise InputError(
            f"{after.name} has another image, which cannot change in a running lab; compare them with `diff`"
        )
    old, new = (_fixed_at_boot(node, recabled) for node in (before, after))
    if differing := [what for what in old | new if old.get(what) != new.get(what)]:
        raise InputError(
            f"more than frr.conf differs on {after.name}: {listed(differing)} cannot change in a running lab; "
            "compare the labs with `diff`"
        )


def _cabling(topology: Topology) -> object:
    links = {(frozenset(zip(link.ports, link.macs, strict=True)), link.mtu) for link in topology.links}
    return topology.nodes.keys(), links


def _fixed_at_boot(node: NodeSpec, recabled: Collection[str]) -> dict[str, object]:
    files = {path: True if path == FRR_CONF else file.content for path, file in node.files.items()}
    sysctls = {f"the sysctl {key}": value for key, value in node.sysctls.items() if not {*key.split(".")} & {*recabled}}
    return {"its kind": node.kind, "its environment": node.env, **files, **sysctls}
