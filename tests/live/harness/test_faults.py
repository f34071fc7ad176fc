"""Each fault does what it says, its events replay to a fresh dump, and a restore brings the baseline back."""

from dataclasses import replace

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import Port
from fabriclab.model.recording import Drop
from fabriclab.model.scenario import Apply, Drain, Fail, FaultMode, Restore, StepSpec
from fabriclab.model.topology import NodeFile
from tests.live.harness.labs import Driver, bgp_router, down_neighbors, exits, make_lab, routes, target

RACK1, RACK2 = "10.1.0.0/24", "10.2.0.0/24"
ALL_UPLINKS = {"eth1", "eth2", "eth3"}
LINKS = [
    "leaf1:eth1 spine1:eth1",
    "leaf1:eth2 spine1:eth2",
    "leaf1:eth3 spine2:eth1",
    "leaf2:eth1 spine1:eth3",
    "leaf2:eth2 spine2:eth2",
    "leaf1:eth4 host:eth1",
]
GRACEFUL = " bgp graceful-restart\n bgp graceful-restart restart-time 30"
TAGGING = "route-map TAG permit 10\n set local-preference 200\n set community 1:1 additive"


def fabric(folder, zebra, **settings):
    routers = {
        "leaf1": bgp_router(
            1, ["eth1", "eth2", "eth3"], top=f"{zebra}\n{TAGGING}", ipv4="neighbor FABRIC route-map TAG in"
        ),
        "leaf2": bgp_router(2, ["eth1", "eth2"], top=zebra, bgp=GRACEFUL),
        "spine1": bgp_router(3, ["eth1", "eth2", "eth3"], top=zebra),
        "spine2": bgp_router(4, ["eth1", "eth2"], top=zebra),
    }
    commands = {
        "leaf1": [
            "ip address add 10.1.0.1/24 dev eth4",
            "ip address add fd00:1::1/64 dev eth4",
            "ip address add fe80::99/64 dev eth4",
            "ip route add 172.16.0.0/16 via 10.1.0.2",
            "ip route add fd99::/64 via fd00:1::2",
        ],
        "host": ["ip address add 10.1.0.2/24 dev eth1", "ip route add default via 10.1.0.1"],
    }
    lab = make_lab(folder, LINKS, routers, ["host"], commands=commands, **settings)
    domains = {"spines": ("spine1", "spine2"), "hall": ("spine1", "host")}
    return replace(lab, intent=replace(lab.intent, domains=domains))


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    # FRR 8.4 never puts a repaired link back into a kernel nexthop group.
    with Driver(fabric(tmp_path_factory.mktemp("lab"), "no zebra nexthop kernel enable")) as driver:
        assert exits(driver.baseline, "leaf1", RACK2) == ALL_UPLINKS
        yield driver


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.restore()


def changes_to(transition, node, prefix):
    return [each for each in transition.events if each.kind == "route" and (each.node, each.prefix) == (node, prefix)]


def configured(lab, node, *replacements):
    text = lab.baseline.nodes[node].router.config
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return Apply({node: NodeFile(text.encode(), "new.conf")})


def test_one_member_of_a_bundle_fails_and_then_the_rest(lab):
    assert exits(lab.do(Fail(target("link leaf1:eth1 spine1"))), "leaf1", RACK2) == {"eth2", "eth3"}
    assert lab.snapshot.conditions.down == (Port("leaf1", "eth1"), Port("spine1", "eth1"))
    assert lab.transition.events[0].kind == "conditions"
    assert lab.transition.events[0].time == lab.transition.started
    assert lab.transition.lateness_ms > 0

    assert exits(lab.do(Fail(target("link spine1 leaf1"))), "leaf1", RACK2) == {"eth3"}
    assert exits(lab.snapshot, "leaf2", RACK1) == {"eth2"}
    assert lab.transition.updates_sent > 0

    assert exits(lab.do(Restore(target("link leaf1:eth2 spine1"))), "leaf1", RACK2) == {"eth2", "eth3"}


def test_a_repaired_link_never_leaves_bgpd_without_its_neighbours_address(tmp_path):
    ports = [f"eth{number}" for number in range(1, 17)]
    routers = {"a": bgp_router(1, ports), "b": bgp_router(2, ports)}
    with Driver(make_lab(tmp_path, [f"a:{port} b:{port}" for port in ports], routers)) as lab:
        for _ in range(3):
            lab.do(Fail(target("link a b")))
            assert not down_neighbors(lab.do(Restore()), "a")


def test_a_port_gets_back_the_addresses_and_routes_that_were_set_by_hand(lab):
    snapshot = lab.do(Fail(target("link host leaf1")))
    assert not exits(snapshot, "leaf1", "172.16.0.0/16") and not exits(snapshot, "leaf1", "fd99::/64")
    port = snapshot.nodes["host"].kernel.interfaces["eth1"]
    assert port.up and not port.carrier


def test_a_flap_takes_a_link_down_each_time_and_leaves_it_up(lab):
    snapshot = lab.do(Fail(target("link leaf1 spine2"), FaultMode.FLAP, flaps=2))
    assert [bool(each.conditions.down) for each in lab.transition.events if each.kind == "conditions"] == [
        True,
        False,
    ] * 2
    assert exits(snapshot, "leaf1", RACK2) == ALL_UPLINKS


def test_a_silent_drop_is_waited_for_until_both_ends_have_noticed(lab):
    snapshot = lab.do(Fail(target("link leaf1 spine2"), FaultMode.SILENT))
    assert snapshot.nodes["leaf1"].kernel.interfaces["eth3"].carrier
    assert snapshot.conditions.drops == (Drop(Port("leaf1", "eth3")), Drop(Port("spine2", "eth1")))
    assert down_neighbors(snapshot, "leaf1") == {"eth3"} and down_neighbors(snapshot, "spine2") == {"eth1"}
    assert exits(snapshot, "leaf1", RACK2) == {"eth1", "eth2"}
    assert not snapshot.nodes["spine2"].kernel.unmodelled


def test_partial_loss_drops_its_share_in_one_direction(lab):
    def received(node, sender, address):
        count = "awk '/^Udp: [0-9]/ {print $3}' /proc/net/snmp"  # Datagrams to ports on which nothing listens.
        before = int(lab.run(node, count))
        lab.run(sender, f"bash -c 'for _ in {{1..2000}}; do echo >/dev/udp/{address}/9; done'")
        return int(lab.run(node, count)) - before

    received("leaf1", "host", "10.1.0.1")  # So that no address is left to resolve.
    lab.do(Fail(target("link host leaf1"), FaultMode.SILENT, loss=0.25, one_way=True))
    assert received("leaf1", "host", "10.1.0.1") == pytest.approx(1500, abs=150)
    assert received("host", "leaf1", "10.1.0.2") == 2000
    lab.restore("link leaf1 host")
    assert received("leaf1", "host", "10.1.0.1") == 2000


def swap_cables(lab):
    snapshot = lab.do(Fail(target("link leaf1 spine2"), FaultMode.SWAP, swap_with=target("link spine1 leaf2")))
    assert snapshot.conditions.rewired[0] == (Port("leaf1", "eth3"), Port("leaf2", "eth1"))
    assert {each.name: each.remote_asn for each in snapshot.nodes["leaf1"].router.bgp.neighbors}["eth3"] == 65002
    assert exits(snapshot, "leaf1", RACK2) == {"eth3"}


def test_swapped_cables_join_other_routers(lab):
    swap_cables(lab)


def test_a_node_loses_power_while_one_of_its_links_has_failed(lab):
    lab.do(Fail(target("link leaf1 host")))
    snapshot = lab.do(Fail(target("node leaf1")))
    assert "leaf1" not in snapshot.nodes and not exits(snapshot, "leaf2", RACK1)
    with pytest.raises(InputError, match="leaf1 is powered off"):
        lab.live.run("leaf1", ["true"])

    snapshot = lab.do(Restore(target("node leaf1")))
    assert exits(snapshot, "leaf2", RACK1) == {"eth1", "eth2"}
    assert not snapshot.nodes["host"].kernel.interfaces["eth1"].carrier


def test_a_node_in_two_failed_domains_stays_off_until_both_are_restored(lab):
    assert not exits(lab.do(Fail(target("domain spines"))), "leaf1", RACK2)
    lab.do(Fail(target("domain hall")))
    snapshot = lab.do(Restore(target("domain spines")))
    assert snapshot.conditions.powered_off == ("host", "spine1")
    assert exits(snapshot, "leaf1", RACK2) == {"eth3"}


def test_a_crashed_bgpd_stays_dead_and_is_no_unasked_death(lab):
    snapshot = lab.do(Fail(target("node spine1"), FaultMode.CRASH))
    assert snapshot.nodes["spine1"].router.bgp is None
    assert exits(snapshot, "leaf1", RACK2) == {"eth3"}


def test_a_restart_withdraws_routes_unless_it_is_graceful(lab):
    lab.do(Fail(target("node leaf1"), FaultMode.RESTART))
    assert any(not each.groups for each in changes_to(lab.transition, "leaf2", RACK1))

    lab.do(Fail(target("node leaf2"), FaultMode.RESTART))
    assert lab.transition.updates_sent > 0
    assert not changes_to(lab.transition, "leaf1", RACK2)
    assert not changes_to(lab.transition, "spine2", RACK2)


def restart_zebra(lab):
    snapshot = lab.do(Fail(target("node spine1"), FaultMode.RESTART, daemon="zebra"))
    assert snapshot.nodes["spine1"].kernel == lab.baseline.nodes["spine1"].kernel
    for prefix in (RACK1, "fd00:1::/64"):
        assert not changes_to(lab.transition, "spine1", prefix)[0].groups


def test_a_new_zebra_gets_the_routes_of_the_old(lab):
    restart_zebra(lab)


def test_a_drain_moves_traffic_away_and_outlasts_a_restart(lab):
    assert exits(lab.do(Drain(target("node spine1"))), "leaf1", RACK2) == {"eth3"}
    assert all(each.groups for each in changes_to(lab.transition, "leaf1", RACK2))
    assert exits(lab.do(Fail(target("node spine1"), FaultMode.RESTART)), "leaf1", RACK2) == {"eth3"}
    assert not down_neighbors(lab.snapshot, "spine1")


def drain_link(lab):
    running = lab.run("leaf1", "vtysh -c 'show running-config'")
    snapshot = lab.do(Drain(target("link leaf1 spine1")))
    assert exits(snapshot, "leaf1", RACK2) == {"eth3"} and exits(snapshot, "leaf2", RACK1) == {"eth2"}
    assert exits(snapshot, "leaf1", "fd00:2::/64") == {"eth3"}
    paths = {path.neighbor: path for path in snapshot.nodes["leaf1"].router.bgp.paths[RACK2]}
    assert (paths["eth2"].communities, paths["eth2"].local_preference) == (("1:1", "graceful-shutdown"), 0)
    assert (paths["eth3"].communities, paths["eth3"].local_preference) == (("1:1",), 200)
    lab.restore()
    assert lab.run("leaf1", "vtysh -c 'show running-config'") == running


def test_a_drained_link_keeps_the_routers_own_policy(lab):
    drain_link(lab)


def apply_config(lab):
    sessions = lab.snapshot.nodes["leaf2"].router.bgp.neighbors
    running = lab.run("leaf2", "vtysh -c 'show running-config'")
    change = configured(
        lab,
        "leaf2",
        ("  network 10.2.0.0/24\n", "  network 10.22.0.0/24\n  neighbor eth1 route-map NONE out\n  no such command\n"),
        ("ipv6 forwarding\n", "ipv6 forwarding\nroute-map NONE deny 10\nip route 10.9.0.0/16 blackhole\n"),
    )
    snapshot = lab.do(change)
    assert not exits(snapshot, "leaf1", RACK2) and exits(snapshot, "leaf1", "10.22.0.0/24") == {"eth3"}
    assert routes(snapshot, "leaf2")[254, "10.9.0.0/16"][0].type == "blackhole"
    router = snapshot.nodes["leaf2"].router
    (problem,) = snapshot.nodes["leaf2"].problems
    assert (problem.kind, problem.location.file) == ("rejected-line", "new.conf")
    assert router.config.splitlines()[problem.location.line - 1].strip() == problem.text == "no such command"
    assert [each.drops for each in router.bgp.neighbors] == [each.drops for each in sessions]
    lab.restore()
    assert lab.run("leaf2", "vtysh -c 'show running-config'") == running


def test_a_config_is_applied_live_with_its_rejected_lines_named(lab):
    apply_config(lab)


def test_an_applied_config_leaves_a_drain_in_place(lab):
    lab.do(Drain(target("node spine1")))
    snapshot = lab.do(configured(lab, "spine1", ("10.3.0.0/24", "10.33.0.0/24")))
    assert exits(snapshot, "leaf1", "10.33.0.0/24")
    assert not changes_to(lab.transition, "leaf1", RACK2)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Fail(target("link leaf1 leaf2")), "no link joins leaf1 and leaf2"),
        (Fail(target("node spin1")), "did you mean 'spine1'"),
        (Fail(target("link leaf1 spine2"), FaultMode.KEY_MISMATCH), "does not run MACsec"),
        (Drain(target("link leaf1 host")), "has no BGP session to drain"),
        (Apply({"leaf1": NodeFile(b"frr defaults traditional", "x")}), "a running router keeps its defaults"),
        (Apply({"host": NodeFile(b"", "x")}), "no router is called 'host'"),
    ],
)
def test_an_impossible_action_is_refused_and_changes_nothing(shared_lab, action, message):
    with pytest.raises(InputError, match=message):
        shared_lab.live.perform(StepSpec("step", action))
    assert shared_lab.observe().snapshot.conditions == shared_lab.baseline.conditions


def test_what_differs_on_frr_10_with_nexthop_objects_and_initial_faults(tmp_path, other_frr):
    initial = (Fail(target("link leaf1:eth1 spine1")),)
    with Driver(fabric(tmp_path, "", initial=initial), other_frr) as lab:
        assert exits(lab.baseline, "leaf1", RACK2) == {"eth2", "eth3"}
        assert exits(lab.do(Restore(target("link leaf1 spine1"))), "leaf1", RACK2) == ALL_UPLINKS
        assert exits(lab.do(Fail(target("node spine2"))), "leaf1", RACK2) == {"eth1", "eth2"}
        lab.restore()
        restart_zebra(lab)
        drain_link(lab)
        apply_config(lab)
        swap_cables(lab)
        lab.restore()


def test_a_zebra_that_restarts_gracefully_keeps_its_routes(tmp_path):
    make_lab(tmp_path, ["r1:eth1 r2:eth1"], {"r1": bgp_router(1, ["eth1"]), "r2": bgp_router(2, ["eth1"])})
    (tmp_path / "daemons").write_text('bgpd=yes\nzebra_options="-K 3"\n')
    with Driver(load_lab(str(tmp_path / "test.clab.yml"))) as lab:
        lab.do(Fail(target("node r1"), FaultMode.RESTART, daemon="zebra"))
        assert all(
            each.groups for each in changes_to(lab.transition, "r1", RACK2) if each.time - lab.transition.started < 2e9
        )
