"""Time from launch to full kernel tables for an unnumbered eBGP leaf-spine, started without fabriclab.

    peers.py bare         LEAVES SPINES   zebra and bgpd alone in namespaces; needs no root
    peers.py munet        LEAVES SPINES   munet with FRR's own start script; needs root
    peers.py docker       LEAVES SPINES   a container a router; needs root, and a local image named in FRR_IMAGE
    peers.py containerlab LEAVES SPINES   the same containers, deployed by containerlab

Prints {"seconds": ..., "mib_per_router": ...}. Memory is the PSS of the routers' processes.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PATIENCE_S = 240
START_FRR = "/usr/lib/frr/frrinit.sh start; sleep inf"
CONTAINER_SYSCTLS = {"net.ipv6.conf.all.forwarding": "1", "net.ipv6.conf.all.disable_ipv6": "0"}
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None)


class Fabric:
    """Port eN of a router leads to router N of the other tier."""

    def __init__(self, leaves: int, spines: int) -> None:
        self.leaves, self.spines = leaves, spines
        self.ports = {f"l{leaf}": spines for leaf in range(leaves)} | {f"s{spine}": leaves for spine in range(spines)}
        self.loopbacks = {name: f"10.0.{index // 250}.{index % 250 + 1}" for index, name in enumerate(self.ports)}
        self.links = [(leaf, spine) for leaf in range(leaves) for spine in range(spines)]

    def bgp_config(self, name: str) -> str:
        leaf = name.startswith("l")
        lines = [
            f"router bgp {4200000000 + (int(name[1:]) + 1 if leaf else 0)}",
            f" bgp router-id {self.loopbacks[name]}",
            " bgp bestpath as-path multipath-relax",
            " neighbor F peer-group",
            " neighbor F remote-as external",
            *(f" neighbor e{port} interface peer-group F" for port in range(self.ports[name])),
            " address-family ipv4 unicast",
            *([f"  network {self.loopbacks[name]}/32"] if leaf else []),
        ]
        return "\n".join(lines) + "\n"

    def stock_files(self, work: Path, name: str) -> Path:
        folder = work / name
        folder.mkdir()
        head = f"frr defaults datacenter\ninterface lo\n ip address {self.loopbacks[name]}/32\n"
        (folder / "frr.conf").write_text(head + self.bgp_config(name))
        (folder / "daemons").write_text("bgpd=yes\nvtysh_enable=yes\n")
        (folder / "vtysh.conf").write_text("service integrated-vtysh-config\n")
        return folder

    def is_full(self, name: str, namespace: str) -> bool:
        with inside(namespace):
            listed = subprocess.run(["ip", "-j", "route", "show", "proto", "bgp"], capture_output=True).stdout
        routes = json.loads(listed or "[]")
        if name.startswith("s"):
            return len(routes) == self.leaves
        return len(routes) == self.leaves - 1 and all(len(r.get("nexthops", [r])) == self.spines for r in routes)


def shell(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def ip(commands: Iterable[str]) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def inside(namespace: str) -> Iterator[None]:
    with Path("/proc/thread-self/ns/net").open() as home, Path(namespace).open() as there:
        assert libc.setns(there.fileno(), CLONE_NEWNET) == 0
        try:
            yield
        finally:
            libc.setns(home.fileno(), CLONE_NEWNET)


def wait_for(condition: Callable[..., bool], *arguments: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition(*arguments):
        if time.monotonic() > deadline:
            sys.exit("did not converge")
        time.sleep(0.05)


def bare(fabric: Fabric, work: Path, _: ExitStack) -> dict[str, str]:
    # FRR wants to become user frr. A private passwd and group make that the one mapped user.
    (work / "passwd").write_text("frr:x:0:0::/:/bin/false\n")
    (work / "group").write_text("frr:x:0:\nfrrvty:x:0:frr\n")
    shell(f"mount --bind {work}/passwd /etc/passwd && mount --bind {work}/group /etc/group")
    shell("for d in /run /var/tmp /var/lib /etc/frr; do mount -t tmpfs none $d; done")
    cables = (f"link add name e{j} netns l{i} type veth peer name e{i} netns s{j}" for i, j in fabric.links)
    ip([*(f"netns add {name}" for name in fabric.ports), *cables])
    spaces = {name: f"/run/netns/{name}" for name in fabric.ports}

    def start(daemon: str, name: str, *more: str) -> None:
        command = [f"/usr/lib/frr/{daemon}", "-N", name, "-P", "0", "-F", "datacenter", "--limit-fds", "1024", *more]
        with inside(spaces[name]):
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    for name, count in fabric.ports.items():
        for folder in ("/run/frr", "/etc/frr", "/var/lib/frr"):
            Path(folder, name).mkdir(parents=True)
        Path("/etc/frr", name, "bgpd.conf").write_text(fabric.bgp_config(name))
        with inside(spaces[name]):
            for key in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
                Path("/proc/sys/net", key).write_text("1")
            for port in range(count):
                Path(f"/proc/sys/net/ipv6/conf/e{port}/accept_dad").write_text("0")
            loopback = ["link set lo up", f"addr add {fabric.loopbacks[name]}/32 dev lo"]
            ip([*loopback, *(f"link set e{port} up" for port in range(count))])
    for name in fabric.ports:
        start("zebra", name)
    for name in fabric.ports:
        wait_for(Path("/run/frr", name, "zserv.api").exists)
        start("bgpd", name, "-f", f"/etc/frr/{name}/bgpd.conf")
    return spaces


def munet(fabric: Fabric, work: Path, cleanup: ExitStack) -> dict[str, str]:
    nodes = [
        {
            "name": name,
            "volumes": [f"{fabric.stock_files(work, name)}:/etc/frr", "/var/run/frr", "/var/log/frr", "/var/tmp"],
            "cmd": f"chown frr:frr /var/run/frr /var/log/frr; {START_FRR}",
            "connections": [{"to": f"{'s' if name[0] == 'l' else 'l'}{n}", "name": f"e{n}"} for n in range(count)],
        }
        for name, count in fabric.ports.items()
    ]
    (work / "munet.json").write_text(json.dumps({"version": 1, "topology": {"ipv6-enable": True, "nodes": nodes}}))
    command = ["munet", "--no-cli", "-d", str(work / "run")]
    process = subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.send_signal, signal.SIGINT)
    pids = {name: work / "run" / name / "nspid" for name in fabric.ports}
    wait_for(lambda: all(pid.exists() and pid.read_text() for pid in pids.values()))
    return {name: f"/proc/{int(pid.read_text())}/ns/net" for name, pid in pids.items()}


def docker(fabric: Fabric, work: Path, cleanup: ExitStack) -> dict[str, str]:
    containers: list[str] = []
    cleanup.callback(lambda: shell(f"docker rm -f {' '.join(containers)}"))
    sysctls = " ".join(f"--sysctl {key}={value}" for key, value in CONTAINER_SYSCTLS.items())

    def start(name: str) -> int:
        container = shell(
            f"docker run -d --pull never --network none --cap-add NET_ADMIN --cap-add SYS_ADMIN {sysctls}"
            f" -v {fabric.stock_files(work, name)}:/etc/frr --entrypoint sh {os.environ['FRR_IMAGE']} -c '{START_FRR}'"
        ).strip()
        containers.append(container)
        return first_processes([container])[0]

    pids = dict(zip(fabric.ports, ThreadPoolExecutor(4).map(start, fabric.ports), strict=True))
    spaces = {name: f"/proc/{pid}/ns/net" for name, pid in pids.items()}
    for i, j in fabric.links:
        with inside(spaces[f"l{i}"]):
            shell(f"ip link add name e{j} up type veth peer name e{i} netns {pids[f's{j}']}")
        with inside(spaces[f"s{j}"]):
            shell(f"ip link set e{i} up")
    return spaces


def containerlab(fabric: Fabric, work: Path, cleanup: ExitStack) -> dict[str, str]:
    defaults = {
        "kind": "linux",
        "image": os.environ["FRR_IMAGE"],
        "image-pull-policy": "never",
        "network-mode": "none",
        "privileged": False,
        "cap-add": ["NET_ADMIN", "NET_RAW", "SYS_ADMIN"],
        "sysctls": CONTAINER_SYSCTLS,
        "entrypoint": f"sh -c '{START_FRR}'",
    }
    nodes = {name: {"binds": [f"{fabric.stock_files(work, name)}:/etc/frr"]} for name in fabric.ports}
    links = [{"endpoints": [f"l{i}:e{j}", f"s{j}:e{i}"]} for i, j in fabric.links]
    lab, file = f"bench{os.urandom(4).hex()}", work / "bench.clab.yml"
    topology = {"defaults": defaults, "nodes": nodes, "links": links}
    file.write_text(json.dumps({"name": lab, "mgmt": {"skip-when-unused": True}, "topology": topology}))
    cleanup.callback(shell, f"containerlab destroy --cleanup -t {file}")
    shell(f"containerlab deploy -t {file}")
    pids = first_processes(f"clab-{lab}-{name}" for name in fabric.ports)
    return {name: f"/proc/{pid}/ns/net" for name, pid in zip(fabric.ports, pids, strict=True)}


def first_processes(containers: Iterable[str]) -> list[int]:
    return list(map(int, shell("docker inspect -f '{{.State.Pid}}' " + " ".join(containers)).split()))


def pss_mib(processes: Iterable[Path]) -> float:
    """Shared pages are divided among the processes that share them."""
    kib = 0
    for process in processes:
        with suppress(OSError, IndexError):
            kib += int((process / "smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return kib / 1024


def processes_in(spaces: Iterable[str]) -> Iterator[Path]:
    inodes = {Path(space).stat().st_ino for space in spaces}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "ns/net").stat().st_ino in inodes:
                yield process


def main(peer: str, leaves: str, spines: str) -> None:
    if peer in ("bare", "munet") and os.getpid() != 1:
        # As process 1 of a PID namespace, this script takes every daemon with it when it ends.
        flags = ["-Urnm" if peer == "bare" else "-nm", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.argv])
    fabric, began = Fabric(int(leaves), int(spines)), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        Path(folder).chmod(0o755)
        start = {"bare": bare, "munet": munet, "docker": docker, "containerlab": containerlab}[peer]
        spaces = start(fabric, Path(folder), cleanup)
        for router, space in spaces.items():
            wait_for(fabric.is_full, router, space)
        seconds = time.monotonic() - began
        print(json.dumps({"seconds": seconds, "mib_per_router": pss_mib(processes_in(spaces.values())) / len(spaces)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
