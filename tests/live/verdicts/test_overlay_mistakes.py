"""A few mistakes of an EVPN fabric are named, each once and with its line. tests/soak has all, and their repairs."""

import pytest

from .overlay_mistakes import assert_named, findings_in

LABS = {
    "bridged": ["l2-vni", "l2-down", "l2-port", "l2-udp-port", "l2-target", "l2-no-vtep"],
    "routed": ["import-target", "no-redist", "host-tag"],
}


@pytest.mark.parametrize("names", LABS.values(), ids=LABS)
def test_the_mistakes_are_named_with_their_lines(tmp_path, vrf_kernel, names):
    findings = findings_in(tmp_path, False, names, None)
    for name in names:
        assert_named(name, findings)
