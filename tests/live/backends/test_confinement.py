"""AppArmor's profiles for FRR's daemons allow few paths, and apply inside a node too."""

import re

from fabriclab.api import start
from tests.live.verdicts.fabric import Fabric

ALLOWED = re.compile(
    r"/var/log/frr/[^/]+|/run/frr/\w+\.pid|/var/tmp/frr/\w+\.\d+(/logbuf\.\d+|/crashlog)?|/dev/null|/run/netns"
)


def test_daemons_hold_only_files_that_their_profiles_allow(frr, tmp_path):
    with start(Fabric(spines=1).write(tmp_path), frr=frr) as lab:
        listing = "for name in bgpd staticd; do readlink /proc/$(cat /run/frr/$name.pid)/fd/*; done"
        held = lab.exec("leaf1", ["sh", "-c", listing]).stdout.splitlines()
    files = {name.removesuffix(" (deleted)") for name in held if name.startswith("/")}
    assert {"/var/log/frr/fabriclab-bgpd.log", "/var/log/frr/fabriclab-staticd.log"} <= files
    assert not [name for name in files if not ALLOWED.fullmatch(name)]
