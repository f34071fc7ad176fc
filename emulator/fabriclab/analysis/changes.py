"""What it takes to turn a running lab into another."""

from ..model.errors import InputError
from ..model.lab import Lab
from ..model.recording import Snapshot
from ..model.scenario import Apply, Step
from ..model.topology import FRR_CONF, NodeSpec


def changed_configs(running: Lab, now: Snapshot, wanted: Lab) -> Step:
    """The step that applies each of `wanted`'s frr.conf files that is not in force. Nothing else may differ."""
    before, after = running.topology, wanted.topology
    if before.nodes.keys() != after.nodes.keys() or {each.ports for each in before.links} != {
        each.ports for each in after.links
    }:
        raise InputError(f"{wanted.name} has other nodes or links than the running lab; destroy it and deploy again")
    for name, node in after.nodes.items():
        if _fixed_at_boot(node) != _fixed_at_boot(before.nodes[name]):
            raise InputError(f"more than frr.conf differs on {name}, which needs a restart; destroy and deploy again")
    configs = {
        name: config
        for name, state in now.nodes.items()
        if state.router
        and (config := after.nodes[name].files.get(FRR_CONF))
        and config.content.decode(errors="replace") != state.router.config
    }
    return Step("apply " + (" ".join(configs) or "(nothing differs)"), Apply(configs))


def _fixed_at_boot(node: NodeSpec) -> object:
    files = {path: file.content for path, file in node.files.items() if path != FRR_CONF}
    return files, [line.command for line in node.exec], node.sysctls, node.env
