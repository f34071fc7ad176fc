"""Writing a topology as containerlab's files."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from ..model.fabric import DEFAULT_MTU, Link, NodeKind
from ..model.topology import IMAGE, NodeSpec, Topology
from .yaml_writer import yaml_text

_CONTAINER = {
    "image": IMAGE,
    "image-pull-policy": "Never",  # It is built here. Whatever a registry has under that name is not ours.
    "network-mode": "none",
    "restart-policy": "no",
    "privileged": False,
    "cap-add": ("NET_ADMIN", "NET_RAW", "SYS_ADMIN"),
}
# A brief link reads these as types of link, and not as nodes.
_LINK_TYPES = {"host", "mgmt-net", "macvlan"}


def topology_files(topology: Topology, labels: Mapping[str, dict[str, str]] | None = None) -> dict[str, bytes]:
    """`<name>.clab.yml` and each node's files, by relative path."""
    shared = _shared_sysctls([node for node in topology.nodes.values() if node.kind != NodeKind.BRIDGE])
    nodes = {name: _node(node, shared) for name, node in topology.nodes.items()}
    for name, own in (labels or {}).items():
        nodes[name] |= {"labels": own} if own else {}
    files = {f"{topology.name}.clab.yml": topology_text(topology.name, nodes, topology.links, shared).encode()}
    for node in topology.nodes.values():
        files |= {source: node.files[target].content for target, source in _sources(node).items()}
    return files


def topology_text(name: str, nodes: dict[str, Any], links: Sequence[Link], sysctls: dict[str, str]) -> str:
    """`nodes` holds containerlab's own keys, and `sysctls` are for every node."""
    graph: dict[str, Any] = {
        "defaults": {"kind": "linux", **_CONTAINER, **({"sysctls": sysctls} if sysctls else {})},
        "nodes": nodes,
        **({"links": [_link(link) for link in links]} if links else {}),
    }
    text = yaml_text({"name": name, "mgmt": {"skip-when-unused": True}, "topology": graph})
    # containerlab expands Go templates and variables before it reads the YAML. Both marks are inside double quotes.
    return re.sub(r"\{(?=\{)", r"\\x7B", text).replace("$", "$$")


def _shared_sysctls(nodes: Collection[NodeSpec]) -> dict[str, str]:
    counts = Counter(setting for node in nodes for setting in node.sysctls.items())
    return dict(setting for setting, count in counts.items() if count == len(nodes))


def _node(node: NodeSpec, shared_sysctls: dict[str, str]) -> dict[str, object]:
    if node.kind == NodeKind.BRIDGE:
        return {"kind": "bridge"}
    policy = "Never" if node.never_pull else "IfNotPresent"
    settings: dict[str, object] = {
        **({} if node.image in (None, IMAGE) else {"image": node.image, "image-pull-policy": policy}),
        "entrypoint": node.entrypoint,
        "binds": [f"{source}:{target}" for target, source in _sources(node).items()],
        "sysctls": {key: value for key, value in node.sysctls.items() if key not in shared_sysctls},
        "env": node.env,
        "exec": [line.command for line in node.exec],
    }
    return {key: value for key, value in settings.items() if value}


def _sources(node: NodeSpec) -> dict[str, str]:
    """Where each of a node's files is written: under its bare name, unless that would clash."""
    names = {target: PurePosixPath(target).name for target in node.files}
    if len(set(names.values())) < len(names):
        names = {target: target.lstrip("/") for target in node.files}
    return {target: f"{node.name}/{name}" for target, name in names.items()}


def _link(link: Link) -> dict[str, object]:
    mtu = {} if link.mtu == DEFAULT_MTU else {"mtu": link.mtu}
    if any(link.macs) or any(port.node in _LINK_TYPES for port in link.ports):
        ends = [
            {"node": port.node, "interface": port.interface, **({"mac": mac} if mac else {})}
            for port, mac in zip(link.ports, link.macs, strict=True)
        ]
        return {"type": "veth", "endpoints": ends, **mtu}
    return {"endpoints": tuple(map(str, link.ports)), **mtu}
