"""The QoS settings of switches' configs, in a file. A written topology has only their routing, and needs these too."""

from dataclasses import replace

from ..common.codec import decode, encode
from ..model.errors import InputError, Location, Origin
from ..model.lossless import NodeQos
from ..model.topology import NodeFile, Topology

_Settings = dict[str, NodeQos]


def qos_file(topology: Topology) -> bytes | None:
    settings = {name: _citing(node.qos, None) for name, node in topology.nodes.items() if node.qos}
    return encode(settings, _Settings) + b"\n" if settings else None


def with_stored_qos(topology: Topology, file: NodeFile) -> Topology:
    try:
        settings = decode(_Settings, file.content)
    except ValueError as error:
        raise InputError("this is not a file of QoS settings; `generate` writes one", Location(file.source)) from error
    if absent := sorted(settings.keys() - topology.nodes.keys()):
        raise InputError(f"the topology has no node {absent[0]!r}", Location(file.source))
    nodes = {
        name: replace(topology.nodes[name], qos=_citing(qos, Origin(file.source, 1, f"the QoS settings of {name}")))
        for name, qos in settings.items()
    }
    return replace(topology, nodes={**topology.nodes, **nodes})


def _citing(node: NodeQos, origin: Origin | None) -> NodeQos:
    """With one origin for all of its settings, since the configs are not among the written files."""
    origins = {"": origin} if origin else {}
    return replace(
        node,
        default=replace(node.default, origins=origins),
        ports={name: replace(port, origins=origins) for name, port in node.ports.items()},
        unread=tuple(Origin(origin.file if origin else "", 1, each.text) for each in node.unread),
        origins={},
    )
