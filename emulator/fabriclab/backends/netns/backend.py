"""The netns backend: starting a topology in namespaces joined by veth pairs, and checking that the machine can."""

import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ...common.progress import Progress
from ...common.text import listed
from ...model.errors import FabriclabError, InputError
from ...model.fabric import Link, NodeKind, Port
from ...model.recording import Choice, FrrRun, Problem
from ...model.topology import NodeSpec, Topology
from .. import netlink, processes
from ..base import HOST_FRR, BackendOptions, Cabled, Requirement, RunningNode, require_all
from ..booting import boot_all, frr_runs, software_versions
from ..features import SEARCH_PATH
from ..guest.choice import kernel_requirements
from ..images.cache import image_requirements
from ..netlink import Netlink, attribute, u32
from ..node import COMMAND_TIMEOUT_S, FRR_PROGRAMS, OLDEST_FRR
from .filesystem import MACHINE
from .isolation import isolate
from .node import NetnsNode
from .watching import PATH

_LOOPBACK = 1
_FIRST_INDEX = 1000  # Clear of the interfaces that a kernel puts into every namespace.
_VETH_INFO_PEER = 1

NAMESPACES = "user namespaces"
_OLDEST_LINUX = (5, 12)
_PROGRAMS = {"nsenter": "util-linux", "unshare": "util-linux", "ip": "iproute2"}
_AS_ROOT = "or run fabriclab with sudo"


class NetnsBackend:
    def __init__(self, options: BackendOptions) -> None:
        if options.attach:
            raise InputError("--attach is for a lab that containerlab deployed; add --backend containerlab")
        self._frr_root = Path(options.frr).resolve() if options.frr and options.frr != HOST_FRR else MACHINE
        self._choice: Choice = "option" if options.frr else "default"
        self._images = options.images
        self._together = options.together
        self._nodes: dict[str, NetnsNode] = {}
        self.spares: dict[str, NetnsNode] = {}
        self._later: Mapping[str, NodeSpec] = {}
        self._indexes: dict[Port, int] = {}

    def requirements(self) -> list[Requirement]:
        return [
            *installed_software(),
            _frr(self._frr_root),
            probe_namespaces(),
            *kernel_requirements(with_guests=True),
            *image_requirements(optional=True),
        ]

    def isolate(self) -> None:
        frr = [_image(name, image.root) for name, image in self._images.items()] or [_frr(self._frr_root)]
        require_all([*installed_software(), *frr])
        with _explaining_refusal():
            isolate()

    def start(self, topology: Topology, progress: Progress, cabled: Cabled) -> dict[str, RunningNode]:
        routers = (spec for spec in topology.all_specs if spec.kind is NodeKind.ROUTER)
        if self._images and any(spec.image not in self._images for spec in routers):
            require_all([_frr(self._frr_root)])
        progress(f"starting {len(topology.nodes)} nodes and {len(topology.links)} links")
        with _explaining_refusal():
            for name, spec in topology.nodes.items():
                ports, watched = topology.interfaces[name], bool(topology.setup)
                self._nodes[name] = NetnsNode(spec, ports, self._system(spec), watched=watched)
            self._later = topology.later.nodes if topology.later else {}
            for spec in (spec for name, spec in self._later.items() if name not in self._nodes):
                self.spares[spec.name] = NetnsNode(spec, (), self._system(spec))
        for link in topology.links:
            self._create(link)
        for name, node in (self._nodes | self.spares).items():
            with Netlink(node.network) as kernel:
                for index in (_LOOPBACK, *(self._indexes[Port(name, port)] for port in node.ports)):
                    kernel.change(netlink.device_change(index, up=True))
        cabled({name: node.network for name, node in (self._nodes | self.spares).items()})
        for node in self._nodes.values():
            node.set_up_ports()
        boot_all(self._nodes.values(), progress, together=self._together)
        return dict(self._nodes)

    def plug(self, link: Link) -> None:
        self._create(link)
        for port in link.ports:
            node = self._node(port)
            node.add_port(port.interface, self._later.get(port.node, node.spec).sysctls | node.spec.sysctls)

    def unplug(self, link: Link) -> None:
        with Netlink(self._node(link.a).network) as kernel:
            device = netlink.LINK.pack(0, 0, self._indexes[link.a], 0, 0)
            kernel.change(netlink.Message(netlink.DELETE_LINK, netlink.ACKNOWLEDGE, device))
        for port in link.ports:
            self._node(port).remove_port(port.interface)

    def _node(self, port: Port) -> NetnsNode:
        return self._nodes.get(port.node) or self.spares[port.node]

    def _create(self, link: Link) -> None:
        # The kernel delays carrier events by up to a second when both ends of a veth have the same index.
        near, far = (self._index_of(port) for port in link.ports)

        def end(port: Port, index: int) -> bytes:
            # The link-local address is made from this one when the port comes up, and is then the same in every run.
            pinned = link.mac_at(port)
            mac = bytes.fromhex(pinned.replace(":", "")) if pinned else b"\xaa\xc1\xab" + index.to_bytes(3)
            identity = attribute(netlink.IFLA_IFNAME, port.interface) + attribute(netlink.IFLA_ADDRESS, mac)
            return identity + u32(netlink.IFLA_MTU, link.mtu)

        place = u32(netlink.IFLA_NET_NS_FD, self._node(link.b).network)
        peer = attribute(_VETH_INFO_PEER, netlink.LINK.pack(0, 0, far, 0, 0) + end(link.b, far) + place)
        try:
            with Netlink(self._node(link.a).network) as kernel:
                kernel.change(netlink.new_device(near, "veth", end(link.a, near), peer))
        except OSError as error:
            raise FabriclabError(f"cannot create the link {link}: {error.strerror}") from error

    def _index_of(self, port: Port) -> int:
        """A port that is made again keeps its index, and so its MAC address."""
        return self._indexes.setdefault(port, _FIRST_INDEX + len(self._indexes))

    def _system(self, spec: NodeSpec) -> Path:
        if spec.kind is not NodeKind.ROUTER:
            return MACHINE
        image = self._images.get(spec.image or "")
        return image.root if image else self._frr_root

    def run_setup(self, topology: Topology) -> list[Problem]:
        from .setup import run_setup

        return run_setup(topology, self._nodes)

    def features_asked_for(self) -> set[str]:
        return {feature for node in self._nodes.values() for feature in node.features_asked_for()}

    def versions(self) -> dict[str, str]:
        return software_versions(self._nodes.values())

    def frr(self) -> tuple[FrrRun, ...]:
        nodes = (self._nodes | self.spares).values()
        runs = frr_runs(nodes, lambda image: "image" if image in self._images else self._choice)
        digests = {name: image.digest for name, image in self._images.items()}
        return tuple(replace(run, digest=digests.get(run.image or "")) for run in runs)

    def stop(self) -> None:
        """There is nothing to remove: the whole lab ends with its process 1."""


@contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        require_all([refused_namespaces(error.strerror or str(error))])


def installed_software() -> list[Requirement]:
    """The requirements that can be checked without creating a namespace."""
    return [_linux(), *map(_program, _PROGRAMS)]


def probe_namespaces() -> Requirement:
    if not shutil.which("unshare"):
        return Requirement(NAMESPACES, "not tried", "install unshare first")
    probe = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]
    try:
        status, output = processes.run(probe, COMMAND_TIMEOUT_S)  # As a lab runs each of its commands.
    except OSError as error:
        advice = "leave the sandbox that refuses this call, or start the container with --privileged"
        return Requirement(NAMESPACES, f"no command can be run in them ({error.strerror or 'timed out'})", advice)
    return refused_namespaces(output.strip()) if status else Requirement(NAMESPACES, "allowed")


def refused_namespaces(error: str, sysctls: Path = Path("/proc/sys")) -> Requirement:
    """Find the setting that made the kernel refuse to create namespaces."""

    def is_set(key: str, value: str) -> bool:
        with suppress(OSError):
            return (sysctls / key.replace(".", "/")).read_text().strip() == value
        return False

    def refused(cause: str, advice: str) -> Requirement:
        return Requirement(NAMESPACES, f"{cause} ({error})", advice)

    for key in (f"user.max_{kind}_namespaces" for kind in ("user", "net", "mnt", "pid")):
        if is_set(key, "0"):
            return refused(f"{key} is 0", f"`sudo sysctl -w {key}=15000`")
    if "No space left" in error:
        return refused("too many are in use", "raise user.max_user_namespaces and user.max_net_namespaces with sysctl")
    if is_set(key := "kernel.unprivileged_userns_clone", "0"):
        return refused("only root may make them", f"`sudo sysctl -w {key}=1`, {_AS_ROOT}")
    if is_set(key := "kernel.apparmor_restrict_unprivileged_userns", "1"):
        profile = f"give {Path(sys.executable).resolve()} an AppArmor profile with the rule `userns,`"
        return refused("AppArmor restricts them", f"`sudo sysctl -w {key}=0`, or {profile}, {_AS_ROOT}")
    return refused(
        "refused, as they are inside a container or a chroot",
        "leave the chroot, or start the container with --privileged",
    )


def _linux() -> Requirement:
    release = platform.release()
    return Requirement("Linux", release, None if _numbers(release) >= _OLDEST_LINUX else "use Linux 5.12 or later")


def _program(name: str) -> Requirement:
    path = shutil.which(name, path=SEARCH_PATH)
    return Requirement(name, path or "not installed", None if path else f"`sudo apt-get install {_PROGRAMS[name]}`")


def _frr(root: Path) -> Requirement:
    folder = root / FRR_PROGRAMS
    if not (folder / "zebra").exists():
        advice = "give --frr the top of a root file system that has FRR installed"
        return Requirement("FRR", f"not in {folder}", "`sudo apt-get install frr`" if root == Path("/") else advice)
    if root != Path("/"):
        return Requirement("FRR", str(folder))  # Its programs run only inside it.
    said = subprocess.run([folder / "zebra", "-v"], capture_output=True, text=True, check=False).stdout
    version = said.partition("\n")[0].removeprefix("zebra version ")
    advice = "install FRR 8.4 or later, or give --frr a root file system that has it"
    return Requirement("FRR", version or "does not run", None if _numbers(version) >= OLDEST_FRR else advice)


def _image(name: str, root: Path) -> Requirement:
    """A router is started with these programs of its image."""
    on_path = [
        program for program in ("sh", "vtysh") if not any(_has(root, f"{each}/{program}") for each in PATH.split(":"))
    ]
    lacking = on_path + [path for path in ("/bin/sleep", "/usr/bin/env") if not _has(root, path)]
    if lacking:
        return Requirement(name, f"has no {listed(lacking)}", "another image, or `--frr host` for this machine's FRR")
    return Requirement(name, str(root))


def _has(root: Path, program: str) -> bool:
    return (root / program.lstrip("/")).is_file()


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
