"""ExaBGP's API process on a BAG node: it counts pods and capacity, which FRR cannot. Standard library only.

bgpd sends each pod prefix with the bandwidth of the direct paths in use. While the condition holds, this announces
the aggregate, with the capacity left as a community. Otherwise it announces the alarm.
"""

import argparse
import math
import socketserver
import struct
import threading
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from exabgp_agent import Speaker

IDLE_SOCKET = Path("/run/fabriclab/idle.sock")
DISCARD = {4: "192.0.0.8", 6: "100::1"}
LEVELS = 10
LINK_BANDWIDTH = b"\x00\x04"


@dataclass(frozen=True)
class Condition:
    region: int
    aggregates: dict[str, str]
    """Each aggregate's alarm."""
    capacity: int
    """With every link up, in the Mb/s that the routes carry."""
    min_pods: int
    min_capacity: float

    def commands(self, pods: dict[str, int]) -> list[str]:
        """The whole of what ExaBGP should hold, so that the outcome does not depend on what it held before."""
        commands = []
        for aggregate, alarm in self.aggregates.items():
            version = ip_network(aggregate).version
            present = [bandwidth for pod, bandwidth in pods.items() if ip_network(pod).version == version]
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


class Controller(Speaker):
    def __init__(self, condition: Condition) -> None:
        super().__init__()
        self.condition = condition
        self.pods: dict[str, int] = {}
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
            self.changed.wait()

    def decide(self) -> bool:
        """Whether something has yet to reach bgpd."""
        with self.deciding:
            self.serve([])  # Its answer follows every event that ExaBGP has read.
            commands = self.condition.commands(self.pods)
            if commands == self.decided:
                return bool(self.unsent & self.connected)
            self.decided = commands
            self.serve(commands)
            return True


def updated(pods: dict[str, int], update: dict[str, Any]) -> dict[str, int]:
    withdrawn = {route["nlri"] for routes in update.get("withdraw", {}).values() for route in routes}
    next_hops = (routes for family in update.get("announce", {}).values() for routes in family.values())
    announced = {route["nlri"]: megabits(update["attribute"]) for routes in next_hops for route in routes}
    return {pod: bandwidth for pod, bandwidth in pods.items() if pod not in withdrawn} | announced


def megabits(attributes: dict[str, Any]) -> int:
    for community in attributes.get("extended-community", ()):
        kind, _, bytes_a_second = struct.unpack("!2sHf", community["value"].to_bytes(8, "big"))
        if kind == LINK_BANDWIDTH:
            return round(float(bytes_a_second) * 8 / 10**6)
    return 0


def bytes_in_flight() -> bool:
    """Whether either end of the session, the only one over IPv4, has something unread."""
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(fields[3] == "01" and fields[4] != "00000000:00000000" for fields in sockets)


def read_condition() -> Condition:
    parser = argparse.ArgumentParser()
    parser.add_argument("--region", type=int, required=True)
    parser.add_argument("--aggregate", nargs=2, action="append", required=True, metavar=("PREFIX", "ALARM"))
    parser.add_argument("--capacity", type=int, required=True)
    parser.add_argument("--min-pods", type=int, default=1)
    parser.add_argument("--min-capacity", type=float, default=0)
    given = parser.parse_args()
    return Condition(given.region, dict(given.aggregate), given.capacity, given.min_pods, given.min_capacity)


def main() -> None:
    controller = Controller(read_condition())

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
