import subprocess
import sys

import pytest

from fabriclab.model.errors import InputError
from fabriclab.model.fabric import NodeKind
from fabriclab.model.intent import Announcement, Injector
from fabriclab.model.topology import EXABGP_CONF, FRR_CONF, NodeFile, NodeSpec, Topology
from fabriclab.render.exabgp import attach_injector, bandwidth_community

ROUTE = Announcement(
    "wan", "10.9.0.0/24", bandwidth=400 * 10**9, as_path=(1, 2), communities=("1:2", "1:2:3", "no-export")
)


def attached(config, scale=1000, **settings):
    router = NodeSpec("r1", NodeKind.ROUTER, files={FRR_CONF: NodeFile(config.encode(), "frr.conf")})
    injector = Injector("wan", ("r1",), 4200000001, (ROUTE,), **settings)
    return attach_injector(Topology("lab", {"r1": router}, ()), injector, scale).nodes


def router_lines(config, **settings):
    return attached(config, **settings)["r1"].files[FRR_CONF].content.decode().splitlines()


def test_the_community_is_the_transitive_one():
    assert bandwidth_community(65001, 400e6) == "0x0004fde94c3ebc20"


def test_exabgp_accepts_the_config(tmp_path):
    path = tmp_path / "exabgp.conf"
    path.write_bytes(attached("router bgp 1.10\n")["wan"].files[EXABGP_CONF].content)
    assert "peer-as 65546;" in path.read_text()
    done = subprocess.run([sys.executable, "-m", "exabgp", "validate", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("scale", [1, 10**12])
def test_a_bandwidth_that_frr_cannot_hold_is_refused(scale):
    with pytest.raises(InputError, match=r"400G for 10\.9\.0\.0/24 cannot be signalled"):
        attached("router bgp 1\n", scale)


def test_a_router_without_bgp_is_refused():
    with pytest.raises(InputError, match="no `router bgp`"):
        attached("hostname r1\n")


def test_it_takes_no_port_that_the_config_names():
    lines = router_lines("interface eth2\nrouter bgp 1\n neighbor eth1 interface remote-as external\n")
    assert " neighbor eth3 interface remote-as 4200000001" in lines


def test_the_users_lines_keep_their_numbers_and_end_does_not_hide_ours():
    lines = router_lines("router bgp 1\r\n bgp router-id 1.1.1.1\r\nend\r\n")
    assert lines[:4] == ["router bgp 1", " bgp router-id 1.1.1.1", "!", "! wan: ExaBGP"]


@pytest.mark.parametrize(
    ("config", "settings", "maps"),
    [
        ("router bgp 1\n", {}, {"FABRICLAB-PERMIT-ALL in", "FABRICLAB-PERMIT-ALL out"}),
        ("router bgp 1\n", {"route_map_in": "MINE"}, {"MINE in", "FABRICLAB-PERMIT-ALL out"}),
        ("router bgp 1\n", {"peer_group": "PEERS"}, set()),
        ("frr defaults datacenter\nrouter bgp 1\n", {}, set()),
        ("router bgp 1\n no bgp ebgp-requires-policy\n", {}, set()),
    ],
)
def test_a_permissive_policy_is_added_only_where_frr_demands_one(config, settings, maps):
    prefix = "  neighbor eth1 route-map "
    assert {line.removeprefix(prefix) for line in router_lines(config, **settings) if line.startswith(prefix)} == maps
