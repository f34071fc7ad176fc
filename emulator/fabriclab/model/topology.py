"""A containerlab topology with inheritance resolved and binds read: all that a backend needs."""

from dataclasses import dataclass, field
from functools import cached_property

from .errors import Location, Origin
from .fabric import Link, NodeKind
from .lossless import NodeQos

FRR_CONF = "/etc/frr/frr.conf"
FRR_DAEMONS = "/etc/frr/daemons"
EXABGP_CONF = "/etc/exabgp/exabgp.conf"
IMAGE = "fabriclab:latest"
"""The image that `fabriclab image` builds, and that generated topologies use."""


@dataclass(frozen=True)
class FilePart:
    """Where the lines of a file come from, from the line `start` on."""

    start: int
    source: str
    repository_path: str | None = None
    is_file: bool = True


def origin_at(origins: tuple[Origin, ...], line: int | None) -> Origin | None:
    """The origin of a line, by its number. None in a file that was not translated."""
    return origins[line - 1] if line and line <= len(origins) else None


@dataclass(frozen=True)
class NodeFile:
    content: bytes
    source: str
    """The name that the user knows it by, for messages."""
    executable: bool = False
    parts: tuple[FilePart, ...] = field(default=(), compare=False)
    """Empty where `source` says it all: for one whole file that is in no git repository."""
    origins: tuple[Origin, ...] = field(default=(), compare=False)
    """For a translated file, the origin of each of its lines."""

    @property
    def all_parts(self) -> tuple[FilePart, ...]:
        return self.parts or (FilePart(1, self.source),)


@dataclass(frozen=True)
class ExecLine:
    command: str
    """Split into words and run without a shell, as containerlab does."""
    location: Location | None = None
    origin: Origin | None = field(default=None, compare=False)
    loads: tuple[tuple[int, int], ...] = ()
    """The slices of frr.conf's lines that its script gives to `vtysh -f`, one for each call."""
    stays: bool = False
    """Whether it may go on running, as a container's own command does."""


@dataclass(frozen=True)
class NodeSpec:
    """A router runs the FRR daemons that its files enable. Any node with `EXABGP_CONF` also runs ExaBGP."""

    name: str
    kind: NodeKind
    image: str | None = None
    files: dict[str, NodeFile] = field(default_factory=dict)
    """By absolute path in the node. A bound directory is listed file by file."""
    exec: tuple[ExecLine, ...] = ()
    sysctls: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    entrypoint: str | None = None
    """Replaces the image's own, in a container whose software the backend starts itself."""
    never_pull: bool = field(default=False, kw_only=True)
    """Its `image-pull-policy` is `Never`."""
    system: str = ""
    """The switch's operating system, such as SONiC, where upstream FRR stands in for the vendor's build."""
    settings: dict[str, Origin] = field(default_factory=dict, compare=False)
    """The translated settings of NVUE or config_db.json, by path and value. Several may make one line of FRR's."""
    qos: NodeQos | None = field(default=None, compare=False)
    """What a switch's config says of queues and buffers. Nothing of it runs."""

    @property
    def scripts_load_config(self) -> bool:
        """Whether frr.conf is only a copy of the config that the node's scripts give to FRR."""
        return any(line.loads for line in self.exec)


@dataclass(frozen=True)
class Setup:
    """A script that sets the nodes up from outside, with `docker exec` and `docker cp`."""

    script: str
    """Its name among the files."""
    files: dict[str, NodeFile]
    """The lab's folder, by relative path."""
    skipped: tuple[str, ...] = ()
    """Nodes of the topology that do not run."""

    @property
    def inputs(self) -> dict[str, NodeFile]:
        """The files on which the nodes may depend: not pictures, logs and documents."""
        others = (".md", ".log", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".drawio", ".pcap", ".pcapng")
        return {name: file for name, file in self.files.items() if not name.lower().endswith(others)}


@dataclass(frozen=True)
class Topology:
    name: str
    nodes: dict[str, NodeSpec]
    links: tuple[Link, ...]
    source: str | None = None
    """The file that it was read from; none for a generated one."""
    setup: Setup | None = None
    container_prefix: str = ""
    """What containerlab puts before a node's name to name its container."""
    later: "Topology | None" = None
    """What a rollout will turn it into. A backend makes room for its new nodes, and does not start them."""

    @property
    def is_generated(self) -> bool:
        return self.source is None

    @property
    def has_bfd(self) -> bool:
        return any(b"bfd" in node.files[FRR_CONF].content for node in self.nodes.values() if FRR_CONF in node.files)

    @property
    def all_specs(self) -> list[NodeSpec]:
        """Every node as it is, and as it will be."""
        return [*self.nodes.values(), *(self.later.nodes.values() if self.later else ())]

    @cached_property
    def interfaces(self) -> dict[str, list[str]]:
        """Each node's cabled ports."""
        interfaces: dict[str, list[str]] = {name: [] for name in self.nodes}
        for link in self.links:
            for port in link.ports:
                interfaces[port.node].append(port.interface)
        return interfaces
