"""ExaBGP's API process on a node that stands in for leaves or whole pods. Standard library only.

    stand_in.py ROUTES.json

It announces their routes, and has their one reaction to the rest of the fabric: while any neighbour sends a region's
alarm, it sends what the leaves' echo would cause. See aggregation.j2.
"""

import json
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from exabgp_agent import ADVERTISEMENT_INTERVAL_S, Speaker, advertise_or_add_address

IDLE_SOCKET = Path("/run/fabriclab/idle.sock")
LINK_EVENTS = 1
CONFIGURATION_CHANGE = 6
ONLY_KEEPALIVES = (0, 19, 38)


class StandIn(Speaker):
    def __init__(self, script: dict[str, Any]) -> None:
        super().__init__()
        self.script = script
        self.heard: dict[str, frozenset[str]] = {}
        """The alarms that each neighbour sends."""
        self.raised: set[str] | None = None
        self.established: frozenset[str] = frozenset()
        self.to_repeat: set[str] = set()
        """ExaBGP queues routes by their attributes, so of changes there and back again it may send the older last."""
        self.refused = False
        self.changed = threading.Event()
        self.deciding = threading.Lock()

    def _note(self, event: dict[str, Any]) -> None:
        neighbor = event.get("neighbor", {})
        peer = neighbor.get("address", {}).get("peer")
        before = after = self.heard.get(peer, frozenset())
        if neighbor.get("direction") == "receive":
            after = frozenset(updated(before, neighbor["message"].get("update", {})) & self.script["alarms"].keys())
        else:
            super()._note(event)
            if neighbor.get("state") == "down":
                after, self.established = frozenset(), self.established - {peer}
            elif neighbor.get("state") == "up":
                self.established |= {peer}
            if peer in self.to_repeat:
                self.changed.set()
        if after != before:
            self.heard = self.heard | {peer: after}
            self.changed.set()

    def follow(self) -> None:
        while True:
            self.changed.clear()
            self.decide()
            self.changed.wait()

    def watch_links(self) -> None:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
            kernel.bind((0, LINK_EVENTS))
            while True:
                with suppress(OSError):  # An overflow is news of a change too.
                    kernel.recv(1)
                self.changed.set()

    def decide(self) -> bool:
        """Whether something has yet to reach a neighbour."""
        with self.deciding:
            self.serve([])  # Its answer follows every event that ExaBGP has read.
            working = with_carrier()
            # ExaBGP does not watch its links, and these sessions have no hold time.
            if dead := [peer for peer in self.connected.copy() if self.script["links"][peer] not in working]:
                self.ask([f"neighbor {peer} teardown {CONFIGURATION_CHANGE}" for peer in dead])
            before, self.raised = self.raised, self.alarms(working)
            commands = list(self.script["start"]) if before is None else []
            for alarm in sorted(self.raised ^ (before or set())):
                commands += self.script["alarms"][alarm]["raised" if alarm in self.raised else "cleared"]
                self.to_repeat.update(self.script["links"])
            if commands and not self.serve(commands)["accepted"]:
                self.refused = True
            return bool(self.repeat(self.raised) or dead or commands or self.unsent & self.connected)

    def repeat(self, raised: set[str]) -> bool:
        """State the routes again, to each neighbour whose queue has emptied since they changed."""
        ready = (self.to_repeat & self.established) - self.unsent
        if ready:
            self.to_repeat -= ready
            quiet = (each["cleared"] for alarm, each in self.script["alarms"].items() if alarm not in raised)
            withdrawals = [command for commands in quiet for command in commands if " withdraw " in command]
            self.serve(withdrawals + [f"neighbor {peer} flush adj-rib out" for peer in ready])
        return bool(self.to_repeat & self.established or ready)

    def alarms(self, working: set[str]) -> set[str]:
        """Those that are heard on these interfaces."""
        links = self.script["links"]
        return {alarm for peer, alarms in self.heard.items() if links[peer] in working for alarm in alarms}

    def invite(self) -> None:
        """Only a router without a session needs an advertisement, and there may be a hundred."""
        address = self.script["address"]
        while True:
            for interface in (name for peer, name in self.script["links"].items() if peer not in self.connected):
                advertise_or_add_address(interface, address)
            time.sleep(ADVERTISEMENT_INTERVAL_S)

    def pending(self) -> str:
        if has_unread_updates() or self.decide():
            return "the stand-in has yet to send its routes"
        return "ExaBGP refused one of the stand-in's routes" if self.refused else ""


def updated(prefixes: frozenset[str], update: dict[str, Any]) -> frozenset[str]:
    withdrawn = {route["nlri"] for routes in update.get("withdraw", {}).values() for route in routes}
    next_hops = (routes for family in update.get("announce", {}).values() for routes in family.values())
    return prefixes - withdrawn | {route["nlri"] for routes in next_hops for route in routes}


def with_carrier() -> set[str]:
    links = json.loads(subprocess.run(["ip", "-json", "link"], capture_output=True, check=True).stdout)
    return {link["ifname"] for link in links if "LOWER_UP" in link["flags"]}


def has_unread_updates() -> bool:
    sockets = (line.split() for line in Path("/proc/net/tcp6").read_text().splitlines()[1:])
    return any(each[3] == "01" and int(each[4].partition(":")[2], 16) not in ONLY_KEEPALIVES for each in sockets)


def main() -> None:
    script = json.loads(Path(sys.argv[1]).read_text())
    stand_in = StandIn(script)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.wfile.write(f"{stand_in.pending()}\n".encode())

    IDLE_SOCKET.parent.mkdir(exist_ok=True)
    IDLE_SOCKET.unlink(missing_ok=True)
    server = socketserver.UnixStreamServer(str(IDLE_SOCKET), Handler)
    for work in (server.serve_forever, stand_in.invite, stand_in.watch_links, stand_in.follow):
        threading.Thread(target=work, daemon=True).start()
    stand_in.listen()


if __name__ == "__main__":
    main()
