"""The containerlab backend: running a topology in containers, and checking that the machine can."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...common.progress import Progress
from ...model.errors import FabriclabError, InputError
from ...model.fabric import NodeKind
from ...model.recording import Choice, FrrRun, Problem
from ...model.topology import IMAGE, NodeSpec, Topology
from ..base import HOST_FRR, BackendOptions, Cabled, Requirement, RunningNode, require_all
from ..booting import boot_all, frr_runs, software_versions
from ..guest.choice import kernel_requirements
from ..network_state import starting_sysctls
from ..node import BaseNode
from .deployment import Deployment, without_user_options
from .engine import engine, is_our_image, lab_containers
from .node import AttachedNode, DeployedNode

# The shell reaps orphans while it waits.
IDLE_ENTRYPOINT = "sh -c 'while :; do sleep 2147483647 & wait; done'"

_OLDEST = (0, 78)  # The first with `privileged: false`.


class ContainerlabBackend:
    def __init__(self, options: BackendOptions) -> None:
        if options.attach and options.frr:
            raise InputError("--frr cannot change the image of a lab that is already deployed; leave it out")
        if options.frr == HOST_FRR:
            raise InputError(
                "containers cannot run the machine's FRR; leave out --backend containerlab, or give --frr an image"
            )
        self._options = options
        self._nodes: list[BaseNode] = []
        self._cleanup = ExitStack()

    def requirements(self) -> list[Requirement]:
        return [
            *to_attach(),
            *to_deploy(),
            _image_requirement(self._options.frr or IMAGE),
            *kernel_requirements(with_guests=False),
        ]

    def isolate(self) -> None:
        """Only check the requirements.

        Docker isolates the nodes, and the supervisor must stay outside to reach them.
        """
        require_all(to_attach() + ([] if self._options.attach else to_deploy()))

    def start(self, topology: Topology, progress: Progress, cabled: Cabled) -> dict[str, RunningNode]:
        return self._attach(topology, progress) if self._options.attach else self._deploy(topology, progress, cabled)

    def run_setup(self, topology: Topology) -> list[Problem]:
        """Only an attached lab gets here, and its user has set it up."""
        return []

    def features_asked_for(self) -> set[str]:
        return {feature for node in self._nodes for feature in node.features_asked_for()}

    def versions(self) -> dict[str, str]:
        return software_versions(self._nodes)

    def frr(self) -> tuple[FrrRun, ...]:
        def choice(image: str | None) -> Choice:
            return "option" if self._options.frr else "default" if image in (None, IMAGE) else "image"

        return frr_runs(self._nodes, choice)

    def stop(self) -> None:
        self._cleanup.close()

    def _deploy(self, topology: Topology, progress: Progress, cabled: Cabled) -> dict[str, RunningNode]:
        if topology.setup:
            raise InputError("a set-up script needs the default backend; or run it yourself, and use --attach")
        idle = idle_topology(topology, self._options.frr, self._own_image())
        if any(node.image == IMAGE for node in idle.nodes.values()):
            require_all([replace(_image_requirement(IMAGE), optional=False)])
        deployment = Deployment.create()
        self._cleanup.callback(deployment.destroy)
        progress(f"containerlab is deploying {len(topology.nodes)} nodes as {deployment.name}")
        deployment.deploy(idle)
        containers = _containers(deployment.name, topology)
        nodes = [
            DeployedNode(spec, topology.interfaces[name], containers[name]) for name, spec in topology.nodes.items()
        ]
        for node in nodes:
            node.allow_network_sysctls()
        cabled({node.spec.name: node.network for node in nodes})
        progress("starting the routers")
        boot_all(nodes, progress)
        self._nodes += nodes
        return {node.spec.name: node for node in nodes}

    def _attach(self, topology: Topology, progress: Progress) -> dict[str, RunningNode]:
        progress(f"attaching to the containers of {topology.name}")
        containers = _containers(topology.name, topology)
        nodes = [
            AttachedNode(spec, topology.interfaces[name], containers[name]) for name, spec in topology.nodes.items()
        ]
        for node in nodes:
            self._cleanup.callback(node.release)
            node.observe()
        nodes[0].note("the lab was already running, so only its configs' syntax was checked, and no exec line's status")
        self._nodes += nodes
        return {node.spec.name: node for node in nodes}

    def _own_image(self) -> str:
        """The image with ExaBGP in it."""
        with engine() as client:
            return self._options.frr if self._options.frr and is_our_image(client, self._options.frr) else IMAGE


def idle_topology(topology: Topology, frr_image: str | None, own_image: str) -> Topology:
    """The topology with containers that run nothing yet.

    We boot the nodes ourselves, because containerlab would start FRR before the links exist, and would only log an
    `exec` line that fails.
    """

    def idle(node: NodeSpec) -> NodeSpec:
        image = own_image if node.image in (None, IMAGE) else node.image
        # Docker refuses to start with a sysctl that the kernel lacks. So set only those that new ports inherit.
        inherited = {
            key: value for key, value in (starting_sysctls(node) | node.sysctls).items() if ".conf.default." in key
        }
        return replace(
            node,
            # A bridge of containerlab's own would be one of the machine's, with rules in its firewall.
            kind=NodeKind.HOST if node.kind is NodeKind.BRIDGE else node.kind,
            image=frr_image if frr_image and node.kind is NodeKind.ROUTER else image,
            exec=(),
            sysctls=inherited,
            entrypoint=IDLE_ENTRYPOINT,
        )

    return replace(topology, nodes={name: idle(node) for name, node in topology.nodes.items()})


def _containers(lab: str, topology: Topology) -> dict[str, Any]:
    with engine() as client:
        containers = lab_containers(client, lab)
    if not containers:
        raise FabriclabError(f"containerlab runs no lab called {lab!r}; deploy it, or leave out --attach")
    if missing := [name for name in topology.nodes if name not in containers]:
        raise FabriclabError(
            f"the lab {lab!r} has no container for {', '.join(missing)}; "
            "a bridge, or an injector that a lab file adds, needs a run without --attach"
        )
    return containers


def to_attach() -> list[Requirement]:
    advice = "run fabriclab with sudo: it enters the containers' network namespaces"
    root = Requirement("root", "no", advice) if os.geteuid() else Requirement("root", "yes")
    return [root, _engine()]


def to_deploy() -> list[Requirement]:
    modules = Requirement("kernel modules", "supported")
    if not Path("/proc/modules").exists():
        found = "this kernel has no /proc/modules, without which containerlab does not deploy"
        modules = Requirement(modules.name, found, "use the netns backend, or a distribution's kernel")
    return [_containerlab(), modules]


def _image_requirement(name: str) -> Requirement:
    """Our image is optional, because a user's own lab names its own images."""
    with suppress(FabriclabError), engine() as client:
        if is_our_image(client, name):
            return Requirement("image", name)
    return Requirement("image", f"{name} is not built", "`fabriclab image`", optional=True)


def _engine() -> Requirement:
    if not shutil.which("docker"):
        return Requirement("Docker", "not installed", "`sudo apt-get install docker.io`")
    try:
        with engine() as client:
            return Requirement("Docker", client.version()["Version"])
    except FabriclabError:
        return Requirement("Docker", "the engine does not answer", "start it, or set DOCKER_HOST to its socket")


def _containerlab() -> Requirement:
    advice = "install containerlab 0.78 or later: https://containerlab.dev/install/"
    if not shutil.which("containerlab"):
        return Requirement("containerlab", "not installed", advice)
    command = [*without_user_options(), "containerlab", "version"]
    said = subprocess.run(command, capture_output=True, text=True, check=False)
    if not (version := re.search(r"version: *((\d+)\.(\d+)\S*)", said.stdout)):
        return Requirement("containerlab", "does not tell its version", advice)
    return Requirement("containerlab", version[1], None if (int(version[2]), int(version[3])) >= _OLDEST else advice)
