"""ExaBGP's API process on an injector node. It needs only the standard library.

    exabgp_agent.py INTERFACE=ADDRESS...

FRR accepts an unnumbered peer only after a router advertisement, which ExaBGP cannot send, so this does.
It also passes on API commands from a Unix socket, one a line, and answers with what is still unsent.
"""

import json
import queue
import socket
import socketserver
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

SOCKET = Path("/run/exabgp-agent.sock")
ADVERTISEMENT = bytes([134]) + bytes(15)
ADVERTISEMENT_INTERVAL_S = 0.25


def advertise(interface: str, address: str) -> None:
    index = socket.if_nametoindex(interface)
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as sender:
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        sender.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
        sender.bind((address, 0, 0, index))
        sender.sendto(ADVERTISEMENT, ("ff02::1", 0, 0, index))


def advertise_or_add_address(interface: str, address: str) -> None:
    try:
        advertise(interface, address)
    except OSError:
        # The address is absent at the start, and again whenever the link has been down.
        command = ["ip", "address", "replace", f"{address}/64", "dev", interface, "nodad"]
        subprocess.run(command, capture_output=True, check=False)


def keep_advertising(addresses: dict[str, str]) -> None:
    while True:
        for interface, address in addresses.items():
            advertise_or_add_address(interface, address)
        time.sleep(ADVERTISEMENT_INTERVAL_S)


class Speaker:
    """ExaBGP, over standard input and output.

    It acknowledges a route once that is queued. It sends an End-of-RIB marker only when its queue is empty,
    so a marker that follows the acknowledgement shows that the route has left.
    """

    def __init__(self) -> None:
        self.instance = uuid.uuid4().hex
        self.answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.connected: set[str] = set()
        self.unsent: set[str] = set()

    def listen(self) -> None:
        for line in sys.stdin:
            if line.startswith("{"):
                self._note(json.loads(line))
            elif line.strip() in ("done", "error"):
                self.answers.put(line.strip() == "done")

    def _note(self, event: dict[str, dict[str, dict[str, str]]]) -> None:
        if not (neighbor := event.get("neighbor")):
            return
        peer, state = neighbor["address"]["peer"], str(neighbor.get("state"))
        if state == "connected":
            self.connected.add(peer)
            self.unsent.add(peer)
        elif state == "down":
            self.connected.discard(peer)
        elif "eor" in neighbor.get("message", {}):
            self.unsent.discard(peer)

    def ask(self, commands: list[str]) -> bool:
        """Whether ExaBGP accepted them all."""
        print(*commands, sep="\n", flush=True)
        answers = [self.answers.get() for _ in commands]
        return all(answers)

    def serve(self, commands: list[str]) -> dict[str, object]:
        # Even with nothing to send, an answer shows that every earlier event has been read.
        accepted = self.ask(commands or ["version"])
        if commands:
            for peer in self.connected.copy():
                self.unsent.add(peer)
                self.ask([f"neighbor {peer} announce eor ipv6 unicast"])
        return {"instance": self.instance, "accepted": accepted, "unsent": sorted(self.unsent & self.connected)}


def main() -> None:
    addresses = dict(argument.split("=") for argument in sys.argv[1:])
    speaker = Speaker()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            self.wfile.write(json.dumps(speaker.serve(self.rfile.read().decode().splitlines())).encode())

    SOCKET.unlink(missing_ok=True)
    server = socketserver.UnixStreamServer(str(SOCKET), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    threading.Thread(target=keep_advertising, args=(addresses,), daemon=True).start()
    speaker.listen()


if __name__ == "__main__":
    main()
