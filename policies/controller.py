"""ExaBGP's API process on a BAG node: it counts pods and capacity, which FRR cannot. Standard library only.

bgpd sends each pod prefix with the bandwidth of the paths in use. While the direct ones meet the condition, this
announces the aggregate, with the capacity left as a community. Otherwise it announces the alarm.
"""

import argparse
import math
import socketserver
import struct
import threading
import time
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from exabgp_agent import Speaker

IDLE_SOCKET = Path("/run/fabriclab/idle.sock")
DISCARD = {4: "192.0.0.8", 6: "100::1"}
LEVELS = 10
LINK_BANDWIDTH = b"\x00\x04"
BACKUP = [65000, 102]
START_UP_S = 10

Pods = dict[str, int | None]
"""The bandwidth of each pod prefix that bgpd has, or None for a backup path."""


@dataclass(frozen=True)
class Condition:
    region: int
    aggregates: dict[str, str]
    """Each aggregate's alarm."""
    capacity: int
    """With every link up, in the Mb/s that the routes carry."""
    min_pods: int
    min_capacity: float

    def commands(self, pods: Pods) -> list[str]:
        """The whole of what ExaBGP should hold, so that the outcome does not depend on what it held before."""
        commands = []
        for aggregate, alarm in self.aggregates.items():
            version = ip_network(aggregate).version
            present = [each for pod, each in pods.items() if each is not None and ip_network(pod).version == version]
            level = math.ceil(LEVELS * sum(present) / self.capacity)
            next_hop = f"next-hop {DISCARD[version]}"
            if len(present) >= self.min_pods and sum(present) / self.capacity >= self.min_capacity:
                communities = f"[ 65001:{self.region} 65003:{level} ]"
                commands.append(f"announce route {aggregate} {next_hop} origin igp community {communities}")
                commands.append(f"withdraw route {alarm} {next_hop}")
            else:
                commands.append(f"announce route {alarm} {next_hop} origin incomplete community [ 65000:5 ]")
                commands.append(f"withdraw route {aggregate} {next_hop}")
        return commands


class StartUp:
    """A node that boots can meet its condition before it has any route to the other pods, and would drop their traffic.

    So it waits for a route to every pod. A dead pod's never comes, so the wait also ends when no more have come for
    START_UP_S.
    """

    def __init__(self, expected: int) -> None:
        self.expected, self.heard = expected, 0
        self.ends = math.inf

    def seconds_left(self, heard: int, now: float) -> float:
        if now < self.ends and heard > self.heard:
            self.heard, self.ends = heard, now if heard >= self.expected else now + START_UP_S
        return max(self.ends - now, 0)


class Controller(Speaker):
    def __init__(self, condition: Condition, start_up: StartUp) -> None:
        super().__init__()
        self.condition, self.start_up = condition, start_up
        self.pods: Pods = {}
        self.waiting = False
        self.decided: list[str] = []
        self.changed = threading.Event()
        self.deciding = threading.Lock()

    def _note(self, event: dict[str, Any]) -> None:
        neighbor = event.get("neighbor", {})
        if neighbor.get("direction") == "receive":
            self.connected.add(neighbor["address"]["peer"])
            self.pods = updated(self.pods, neighbor["message"].get("update", {}))
        else:
            super()._note(event)
            if neighbor.get("state") == "down":
                self.pods = {}
        self.changed.set()

    def follow(self) -> None:
        with self.deciding:
            # ExaBGP starts this process again if it dies, and does not repeat what it has received.
            self.ask([f"announce route-refresh ipv{version} unicast" for version in DISCARD])
        while True:
            self.changed.clear()
            self.decide()
            self.changed.wait(1 if self.waiting else None)

    def decide(self) -> bool:
        """Whether something has yet to reach bgpd."""
        with self.deciding:
            self.serve([])  # Its answer follows every event that ExaBGP has read.
            pods = self.pods
            left = self.start_up.seconds_left(len(pods), time.monotonic())
            self.waiting = 0 < left < math.inf
            commands = self.condition.commands({} if left else pods)
            if commands == self.decided:
                return self.waiting or bool(self.unsent & self.connected)
            self.decided = commands
            self.serve(commands)
            return True


def updated(pods: Pods, update: dict[str, Any]) -> Pods:
    withdrawn = {route["nlri"] for routes in update.get("withdraw", {}).values() for route in routes}
    next_hops = (routes for family in update.get("announce", {}).values() for routes in family.values())
    announced = {route["nlri"]: megabits(update["attribute"]) for routes in next_hops for route in routes}
    return {pod: bandwidth for pod, bandwidth in pods.items() if pod not in withdrawn} | announced


def megabits(attributes: dict[str, Any]) -> int | None:
    if BACKUP in attributes.get("community", ()):
        return None
    for community in attributes.get("extended-community", ()):
        kind, _, bytes_a_second = struct.unpack("!2sHf", community["value"].to_bytes(8, "big"))
        if kind == LINK_BANDWIDTH:
            return round(float(bytes_a_second) * 8 / 10**6)
    return 0


def bytes_in_flight() -> bool:
    """Whether either end of the session, the only one over IPv4, has something unread."""
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(fields[3] == "01" and fields[4] != "00000000:00000000" for fields in sockets)


def from_arguments() -> Controller:
    parser = argparse.ArgumentParser()
    parser.add_argument("--region", type=int, required=True)
    parser.add_argument("--aggregate", nargs=2, action="append", required=True, metavar=("PREFIX", "ALARM"))
    parser.add_argument("--pods", type=int, default=0, help="the number of pod prefixes, of both IP versions")
    parser.add_argument("--capacity", type=int, required=True)
    parser.add_argument("--min-pods", type=int, default=1)
    parser.add_argument("--min-capacity", type=float, default=0)
    given = parser.parse_args()
    condition = Condition(given.region, dict(given.aggregate), given.capacity, given.min_pods, given.min_capacity)
    return Controller(condition, StartUp(given.pods))


def main() -> None:
    controller = from_arguments()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            busy = bytes_in_flight() or controller.decide()
            self.wfile.write(b"the controller has yet to answer bgpd\n" if busy else b"\n")

    IDLE_SOCKET.parent.mkdir(exist_ok=True)
    IDLE_SOCKET.unlink(missing_ok=True)
    server = socketserver.UnixStreamServer(str(IDLE_SOCKET), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=controller.follow, daemon=True).start()
    controller.listen()


if __name__ == "__main__":
    main()
