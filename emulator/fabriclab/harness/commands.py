"""Running a client's command on the client's own standard streams."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..backends.linux import open_process
from . import wire
from .processes import children


def run_command(command: Sequence[str], streams: Sequence[int], client: socket.socket) -> int:
    """Return its status as a shell would. It gets the signals that the client forwards, and ends with the client."""
    stdin, stdout, stderr = streams
    with subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True) as process:
        ended = open_process(process.pid)
        waiting = select.poll()
        for source in (ended, client):
            waiting.register(source, select.POLLIN)
        while ended not in dict(waiting.poll()):
            if (frame := wire.receive(client)) is None:
                os.killpg(process.pid, signal.SIGKILL)
                break
            _signal_command(process.pid, int(frame.payload))
        os.close(ended)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _signal_command(wrapper: int, number: int) -> None:
    """As a terminal would, but sparing the program that entered the node, whose end would cut the command off."""
    family = children(wrapper) or [wrapper]
    for process in family:
        family += children(process)
        with suppress(ProcessLookupError):
            os.kill(process, number)


def start_tool(
    arguments: Sequence[str], streams: Sequence[int], networks: Mapping[str, int], wires: Mapping[str, tuple[int, str]]
) -> None:
    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=[*networks.values(), *{network for network, _ in wires.values()}],
        env=os.environ | {"FABRICLAB_NETWORKS": json.dumps(networks), "FABRICLAB_WIRES": json.dumps(wires)},
    )
    threading.Thread(target=process.wait, daemon=True).start()
