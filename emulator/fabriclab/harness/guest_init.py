"""A guest kernel's process 1. It starts the lab's supervisor, and connects it to the relay on the host.

Its arguments are the path of modprobe, and the folder of the kernel's modules.
Its input is the request to launch the lab.
"""

import os
import socket
import sys
from pathlib import Path

from ..backends.guest import system
from . import protocol
from .folder import LabFolder
from .relay.connections import Opening, forward_in_guest
from .relay.line import CONTROL, Channel, Line, Message, in_background

_FOLDER = system.SCRATCH / "lab"
_STARTING = 1  # The host's first channel.


def main(modprobe: str, modules: str) -> None:
    launch = sys.stdin.buffer.read()
    system.mount_system()
    system.set_up_kernel(modprobe, Path(modules))
    owner, theirs = socket.socketpair()
    if not (supervisor := os.fork()):
        from .supervisor import main as supervise

        owner.close()
        os.setsid()
        supervise(theirs.detach(), str(_FOLDER))
    theirs.close()
    line = Line(system.open_serial_line(), in_guest=True)

    def open_connection(message: Message) -> None:
        opening: Opening = protocol.unpack(message.payload)
        channel, streams = line.open(opening.channel), [line.open(number) for number in opening.streams]
        in_background(lambda: forward_in_guest(opening, channel, streams, _connect()))

    starting = line.open(_STARTING)
    in_background(line.deliver, open_connection)
    line.send(CONTROL, "up")
    _launch(launch, starting, owner)
    while os.wait()[0] != supervisor:
        pass
    print("the lab's supervisor has ended", flush=True)


def _launch(request: bytes, channel: Channel, supervisor: socket.socket) -> None:
    protocol.send(supervisor, "launch", request)
    while frame := protocol.receive(supervisor):
        channel.send(frame.verb, frame.payload)
        if frame.verb == "result":
            return
        if frame.verb != "progress":
            channel.arrived.get()  # Nothing comes. If we ended the guest now, the host might not hear why.


def _connect() -> socket.socket:
    with LabFolder(_FOLDER) as folder:
        return folder.connect()


if __name__ == "__main__":
    main(*sys.argv[1:])
