"""Writing a topology as containerlab's files."""

import io
import re
from collections import Counter
from collections.abc import Collection
from pathlib import PurePosixPath

from ruamel.yaml import YAML
from ruamel.yaml.nodes import Node
from ruamel.yaml.representer import SafeRepresenter

from ..model.fabric import DEFAULT_MTU, Link, NodeKind
from ..model.topology import IMAGE, NodeSpec, Topology

_CONTAINER = {
    "image": IMAGE,
    "network-mode": "none",
    "restart-policy": "no",
    "privileged": False,
    "cap-add": ("NET_ADMIN", "NET_RAW", "SYS_ADMIN"),
}
# A brief link reads these as types of link, and not as nodes.
_LINK_TYPES = {"host", "mgmt-net", "macvlan"}
# containerlab reads YAML 1.1, in which more words than these would be numbers or booleans.
_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_/][\w./-]*", re.IGNORECASE | re.ASCII)


def topology_files(topology: Topology) -> dict[str, bytes]:
    """`<name>.clab.yml` and each node's files, by relative path."""
    files = {f"{topology.name}.clab.yml": _as_yaml(_document(topology)).encode()}
    for node in topology.nodes.values():
        files |= {source: node.files[target].content for target, source in _sources(node).items()}
    return files


def _document(topology: Topology) -> dict[str, object]:
    shared = _shared_sysctls([node for node in topology.nodes.values() if node.kind != NodeKind.BRIDGE])
    return {
        "name": topology.name,
        "mgmt": {"skip-when-unused": True},
        "topology": {
            "defaults": {"kind": "linux", **_CONTAINER, **({"sysctls": shared} if shared else {})},
            "nodes": {name: _node(node, shared) for name, node in topology.nodes.items()},
            **({"links": [_link(link) for link in topology.links]} if topology.links else {}),
        },
    }


def _shared_sysctls(nodes: Collection[NodeSpec]) -> dict[str, str]:
    counts = Counter(setting for node in nodes for setting in node.sysctls.items())
    return dict(setting for setting, count in counts.items() if count == len(nodes))


def _node(node: NodeSpec, shared_sysctls: dict[str, str]) -> dict[str, object]:
    if node.kind == NodeKind.BRIDGE:
        return {"kind": "bridge"}
    settings: dict[str, object] = {
        "image": node.image if node.image != IMAGE else None,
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
    if any(port.node in _LINK_TYPES for port in link.ports):
        ends = [{"node": port.node, "interface": port.interface} for port in link.ports]
        return {"type": "veth", "endpoints": ends, **mtu}
    return {"endpoints": tuple(map(str, link.ports)), **mtu}


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, value: str) -> Node:
        return self.represent_scalar("tag:yaml.org,2002:str", value, style=None if _PLAIN.fullmatch(value) else '"')

    def one_line(self, values: tuple[str, ...]) -> Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=True)


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(tuple, _Representer.one_line)


def _as_yaml(document: dict[str, object]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump(document, stream)
    # containerlab expands Go templates and variables before it reads the YAML. Both marks are inside double quotes.
    return re.sub(r"\{(?=\{)", r"\\x7B", stream.getvalue()).replace("$", "$$")
