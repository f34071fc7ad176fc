"""The supervisor's main loop."""

import subprocess
import sys

LOST_EXCEPTION = """
import signal, socket, sys
from fabriclab.harness.server import Server

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

listener = socket.socket(socket.AF_UNIX)
listener.bind("")
listener.listen()
server = Server(listener)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
server.start_accepting()
Finalised()
server.perform_steps()
print("ended")
"""


def test_it_ends_although_a_finaliser_swallowed_the_handlers_exception():
    done = subprocess.run([sys.executable, "-c", LOST_EXCEPTION], capture_output=True, text=True, timeout=60)
    assert (done.stdout, "SystemExit" in done.stderr) == ("ended\n", True)
