"""The process that installs MACsec keys, and does nothing else.

Linux accepts keys only from the machine's real root user, and a supervisor gives that up when it isolates itself.
"""

import errno
import json
import os
import socket
import subprocess
import sys

from .. import protocol
from .devices import set_key


class KeyInstaller:
    def __init__(self) -> None:
        """Call it before the supervisor isolates itself. The process ends when the supervisor does."""
        self._channel, its_end = socket.socketpair()
        with its_end:
            self._process = subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=its_end.fileno(), cwd="/")

    def set_key(self, network: int, ifindex: int, key: bytes, sender: int | None) -> None:
        protocol.send(self._channel, "key", json.dumps([ifindex, key.hex(), sender]).encode(), [network])
        answer = protocol.receive(self._channel)
        if code := int(answer.payload) if answer else errno.EPIPE:
            raise OSError(code, os.strerror(code))

    def close(self) -> None:
        self._channel.shutdown(socket.SHUT_RDWR)  # The supervisor's parents hold copies of it.


def main(channel: socket.socket) -> None:
    while request := protocol.receive(channel):
        (network,), (ifindex, key, sender) = request.descriptors, json.loads(request.payload)
        code = 0
        try:
            set_key(network, ifindex, bytes.fromhex(key), sender)
        except OSError as error:
            code = error.errno or errno.EIO
        os.close(network)
        protocol.send(channel, "result", str(code).encode())


if __name__ == "__main__":
    main(socket.socket(fileno=sys.stdin.fileno()))
