"""A kernel that has MACsec still takes no key from an ordinary user, nor from the root of a container."""

import subprocess
import sys

import pytest

SCRIPT = """
from fabriclab.harness.physical.layer import PhysicalLayer
from fabriclab.model.fabric import Fabric, Link, Port
layer = PhysicalLayer(Fabric({}, (Link(Port("a", "eth1"), Port("b", "eth1"), macsec=True),)))
layer.build({})
print(*(f"{note.text}: {note.cause}" for note in layer.notes))
"""


@pytest.mark.parametrize("user", [0, 1000])
def test_links_run_in_the_clear_and_the_note_says_why(user):
    namespaces = ["unshare", f"--map-user={user}", "--keep-caps", "--net"]
    said = subprocess.check_output([*namespaces, sys.executable, "-c", SCRIPT], text=True)
    assert said == "MACsec links were emulated in the clear: Linux takes MACsec keys only from root\n"
