"""Booting all of a lab's nodes, and finding which software they run."""

import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from ..analysis.frr.releases import saved_by
from ..common.cores import allowed_cores
from ..common.progress import Count, Progress
from ..model.fabric import NodeKind
from ..model.recording import Choice, FrrRun
from ..model.topology import EXABGP_CONF
from . import first_routes, processes
from .frr import long_lists
from .network_state import lacks_ipv6_gateway, solicit_routers
from .node import EXABGP, BaseNode, slow_loading
from .pace import SLOWDOWN

_ADVERTISING_SECONDS = 12.0 * SLOWDOWN  # netlab has routers advertise every 5 s. A host may have no router.


def boot_all(nodes: Collection[BaseNode], progress: Progress, *, together: bool = False) -> None:
    # With spines first, a leaf hears all paths to a prefix together and installs it once.
    nodes = sorted(nodes, key=lambda node: -len(node.ports))
    if SLOWDOWN > 1:  # Once it is up, BFD takes much of a guest's processor from the nodes that still have to boot.
        nodes.sort(key=lambda node: bool(re.search(r"\bbfd\b", node.bound_config)))
    for node in nodes:
        if lists := long_lists(node.bound_config):
            progress(slow_loading(node.spec.name, lists))
            break
    booted = count(1)

    def boot(some: Sequence[BaseNode], *, held: bool = False) -> None:
        pool = ThreadPoolExecutor(2 * allowed_cores())
        try:
            for _, done in zip(pool.map(partial(_first_boot, held=held), some), booted, strict=False):
                progress(Count(done, len(nodes), "nodes"))
                if done % 50 == 0:
                    progress(f"started {done} of {len(nodes)} nodes")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    if together:
        injectors = [node for node in nodes if EXABGP_CONF in node.spec.files]
        others = [node for node in nodes if node not in injectors]
        boot(others, held=True)
        with first_routes.gathered(others, injectors):
            boot(injectors)
    else:
        boot(nodes)
    if any(node.spec.scripts_load_config and "no ipv6 nd suppress-ra" in node.bound_config for node in nodes):
        _await_advertisements([node for node in nodes if node.spec.kind is NodeKind.HOST])


def _await_advertisements(hosts: Sequence[BaseNode]) -> None:
    """netlab's hosts get their IPv6 default route from a router's advertisement, which may be seconds away."""
    processes.becomes_true(lambda: not any(lacks_ipv6_gateway(host.network) for host in hosts), _ADVERTISING_SECONDS)


def _first_boot(node: BaseNode, *, held: bool) -> None:
    """Boot a node and speed up neighbour discovery. Later boots are not sped up, because their time is measured."""
    node.boot()
    if held:
        first_routes.hold_sessions(node)
    if node.spec.kind is NodeKind.ROUTER:
        solicit_routers(node.network, node.ports)


def frr_runs(nodes: Collection[BaseNode], choice: Callable[[str | None], Choice]) -> tuple[FrrRun, ...]:
    """Group the routers by image, and find which FRR release each group runs."""
    groups: dict[tuple[str | None, str | None, str], list[BaseNode]] = {}
    for node in nodes:
        if node.spec.kind is NodeKind.ROUTER:
            groups.setdefault((node.spec.image, saved_by(node.bound_config), node.spec.system), []).append(node)
    versions: dict[str | None, str] = {}
    runs = []
    for (image, saved, system), group in groups.items():
        source = image if choice(image) == "image" else None
        if source not in versions and (live := next((node for node in group if node.process("zebra")), None)):
            versions[source] = live.version("zebra")
        names = tuple(node.spec.name for node in group)
        runs.append(FrrRun(names, image, versions.get(source, "unknown"), choice(image), saved, system))
    return tuple(runs)


def software_versions(nodes: Collection[BaseNode]) -> dict[str, str]:
    versions = {}
    for name, daemon in (("frr", "zebra"), (EXABGP, EXABGP)):
        if node := next((node for node in nodes if node.daemons().get(daemon)), None):
            versions[name] = node.version(daemon)
    return versions
