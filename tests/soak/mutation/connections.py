"""Real TCP connections between a lab's addresses. This runs beside the lab's supervisor, and knows nothing of routes.

It reads each node's addresses, and writes how many connections worked for each ordered pair of them.
"""

import asyncio
import json
import resource
import socket
import sys
from collections import Counter
from contextlib import suppress
from itertools import count, permutations

from fabriclab.backends.linux import open_socket
from fabriclab.harness.probes.tool import networks

# With both directions, 16 flows cross between two addresses. All avoid one of two paths once in 65,536 times.
FLOWS = 8
PORT, FIRST_SOURCE_PORT = 5001, 10_000
PAYLOAD = bytes(10_000)  # More than a jumbo frame, so a wrong MTU shows.
# Linux sends a SYN, or an ARP request, again after a second. Silence is counted in turns of the event loop,
# so the time for which this process is not scheduled does not count against a connection.
TURN_S, SILENT_TURNS = 0.05, 26
LIMIT_S = 120


def _socket(node, address):
    opened = open_socket(networks()[node], socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM)
    opened.setblocking(False)
    return opened


class Census:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.worked = Counter()
        self.silent_turns = 0
        self.servers = []

    def listen(self, node, address):
        """Only the rightful owner listens, so a node that has taken its address refuses the connection."""
        listener = _socket(node, address)
        with suppress(OSError):  # The node has lost the address.
            listener.bind((address, PORT))
            listener.listen(1024)
            self.servers.append(asyncio.create_task(self._accept(listener)))

    async def connect(self, node, source, port, destination):
        with _socket(node, source) as connection, suppress(OSError):
            connection.bind((source, port))
            await self.loop.sock_connect(connection, (destination, PORT))
            await self.loop.sock_sendall(connection, PAYLOAD)
            await self._receive(connection)
            self.worked[f"{source} {destination}"] += 1

    async def _accept(self, listener):
        while True:
            connection, _ = await self.loop.sock_accept(listener)
            self.servers.append(asyncio.create_task(self._answer(connection)))

    async def _answer(self, connection):
        with connection, suppress(OSError):
            await self._receive(connection)
            await self.loop.sock_sendall(connection, PAYLOAD)

    async def _receive(self, connection):
        left = len(PAYLOAD)
        while left:
            self.silent_turns = 0
            if not (data := await self.loop.sock_recv(connection, left)):
                raise ConnectionResetError
            left -= len(data)
        self.silent_turns = 0


async def take_census(services):
    census, ports = Census(), count(FIRST_SOURCE_PORT)
    addresses = [(node, address) for node, own in services.items() for address in own]
    for node, address in addresses:
        census.listen(node, address)
    pending = {
        asyncio.create_task(census.connect(node, source, next(ports), destination))
        for (node, source), (other, destination) in permutations(addresses, 2)
        if node != other and (":" in source) == (":" in destination)
        for _ in range(FLOWS)
    }
    async with asyncio.timeout(LIMIT_S):
        while pending and census.silent_turns < SILENT_TURNS:
            done, pending = await asyncio.wait(pending, timeout=TURN_S)
            census.silent_turns += 1
            for task in done:
                task.result()
    return census.worked


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    json.dump(asyncio.run(take_census(json.loads(sys.argv[1]))), sys.stdout)
