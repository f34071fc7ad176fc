"""The time from `deploy` to a settled lab, and the memory per router, compared with FRR started without fabriclab."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from fabriclab.backends.containerlab.backend import to_deploy
from fabriclab.backends.processes import peer_process
from fabriclab.harness.folder import LabFolder, deployed_path
from fabriclab.labfile.locate import lab_name

from .measuring import Cost, Row, bare, deployed, leaf_spine, peer, timed, typical
from .peers import pss_mib

SPINES = 4
PEERS = ("munet", "docker", "containerlab")


def rows() -> Iterator[Row]:
    yield from against_bare(16, 1.5)
    alike = typical_cost(16, "ipv4")
    yield Row(f"deploy 16 x {SPINES}, IPv4 alone as in bare", alike.seconds, "s", "bare", bare().seconds, None)


def large_rows() -> Iterator[Row]:
    yield from against_bare(248, 2)


def peer_rows(name: str) -> Iterator[Row]:
    if lacking := lack(name):
        yield Row(f"deploy 16 x 4, against {name}", None, "s", lacking, target=0.5)
    else:
        ours, theirs = typical_cost(16, "dual"), peer(name, 16, SPINES)
        yield Row(f"deploy 16 x 4, against {name}", ours.seconds, "s", name, theirs.seconds, 0.5)
        yield Row("memory a router", ours.mib_per_router, "MiB", name, theirs.mib_per_router, None)


def against_bare(leaves: int, target: float) -> Iterator[Row]:
    ours, theirs = typical_cost(leaves, "dual"), bare(leaves, SPINES)
    yield Row(f"deploy {leaves} x {SPINES}", ours.seconds, "s", "bare", theirs.seconds, target)
    yield Row(f"memory a router, {leaves} x {SPINES}", ours.mib_per_router, "MiB", "bare", theirs.mib_per_router, 1.5)


@cache
def typical_cost(leaves: int, ip: str) -> Cost:
    return Cost(*typical(cost, leaves, ip))


def cost(leaves: int, ip: str) -> Cost:
    with leaf_spine(leaves, SPINES, ip) as lab, deployed(lab) as seconds:
        with LabFolder(deployed_path(lab_name(str(lab)))) as folder, folder.connect() as connection:
            supervisor = peer_process(connection)
        memory = pss_mib(family(supervisor))
        timed("check", lab)  # `deploy` also succeeds where a lab settles without its routes; the baselines do not.
        return Cost(seconds, memory / (leaves + SPINES))


def family(first: int) -> list[Path]:
    """A process and all its descendants. For a supervisor, that is the whole lab."""
    children = defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            children[(process / "stat").read_text().rpartition(")")[2].split()[1]].append(process)
    members = [Path(f"/proc/{first}")]
    for member in members:
        members += children[member.name]
    return members


def lack(name: str) -> str | None:
    """Say why another tool cannot be measured on this machine, if it cannot."""
    if not shutil.which(name):
        return f"{name} is not installed"
    if os.geteuid():
        return "needs root"
    if name != "munet" and "FRR_IMAGE" not in os.environ:
        return "FRR_IMAGE is not set"
    return next((each.found for each in to_deploy() if each.blocks), None) if name == "containerlab" else None
