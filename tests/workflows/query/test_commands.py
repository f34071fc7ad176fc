"""`routes`, `trace` and `why` on stored runs."""

import pytest

from fabriclab.checks.forwarding import check_black_holes
from fabriclab.checks.step import Step
from fabriclab.model.errors import InputError
from fabriclab.store import folder as store
from tests.bgp_builders import BgpNet
from tests.builders import clos, recording
from tests.evpn_builders import fabric
from tests.forked_cli import document, fabriclab

RACK = "10.1.2.0/24"


def step_of(net, baseline=None):
    record = net.record()
    return Step(recording(net.intent(), baseline.record() if baseline else record), None, record)


def stored(folder, net, *later):
    run = recording(net.intent(), net.record(), *(each.record() for each in later))
    store.write(folder, "run", {store.RECORDING: store.packed_recording(run)}, {})
    return folder


def routed():
    net = BgpNet("a b", "a c").learn("a", RACK, {"b": None, "c": None}, [1, 3])
    net.route("a", "10.0.0.0/8", type="blackhole").route("a", "10.1.2.128/25", "b!").route("a", "fd00::/16", "c")
    return net.path("a", "10.1.2.0/26", "b", used=False, valid=False, communities=("no-export",))


@pytest.mark.parametrize(
    ("wanted", "kernel", "bgp"),
    [
        ("10.1.2.1", [RACK], ["10.1.2.0/26"]),
        ("10.1.2.200", [RACK], [RACK]),  # The longer route has no live next hop.
        ("10.9.9.9", ["10.0.0.0/8"], []),
        ("fd00::1", ["fd00::/16"], []),
        ("11.0.0.1", [], []),
        (RACK, [RACK], [RACK]),
        ("10.1.0.0/16", [], []),
        ("10.0.0.0/8 le 24", ["10.0.0.0/8", RACK], [RACK]),
        ("10.0.0.0/8 ge 25", ["10.1.2.128/25"], ["10.1.2.0/26"]),
    ],
)
def test_routes_are_chosen_by_address_prefix_or_range(wanted, kernel, bgp):
    step = step_of(routed())
    assert [route.prefix for route in step.routes("a", wanted)] == kernel
    assert sorted({path.prefix for path in step.bgp_paths("a", wanted)}) == bgp


def test_routes_as_a_table_and_as_json(tmp_path):
    out = stored(tmp_path, routed(), routed().power_off("c"))
    lines = [
        " ".join(line.split()) for line in fabriclab("routes", out, "a", *["10.0.0.0/8", "le", "26"]).stdout.split("\n")
    ]
    assert {f"{RACK} bgp b b 1", "c c 3", "10.0.0.0/8 bgp (blackhole)", "10.1.2.0/26 invalid b (b)"} <= {*lines}
    assert "communities no-export" in lines
    a, b, c = document("routes", out, RACK, "--step", "scenario:1")["nodes"]
    assert [(hop["peer"], hop["weight"]) for hop in a["routes"][0]["next_hops"]] == [("b", 1), ("c", 3)]
    assert [path["peer"] for path in a["bgp_paths"]][:1] == ["b"]
    assert (b["routes"], c["routes"], c["unavailable"]) == ([], None, "has no power")
    assert "The shorter route 10.0.0.0/8 covers it." in fabriclab("routes", out, "a", "10.2.0.0/16").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["laef*"], "did you mean 'leaf*'"),
        (["leaf1", "leaf2"], "put a pattern in quotes"),
        (["leaf1", "10.0.0.0/8 le 33"], "did you mean '10.0.0.0/8 le 32'"),
        (["10.1.2.1/24"], "did you mean 10.1.2.0/24"),
        (["leaf1", "10.1.2"], "not an address, a prefix or a range"),
        (["--vrf", "red"], "no VRF is called 'red'"),
        (["spine1"], "spine1 has no power"),
    ],
)
def test_a_bad_question_is_refused(words, message, tmp_path):
    assert message in fabriclab("routes", stored(tmp_path, clos().power_off("spine1")), *words, status=2).stderr


def test_a_trace_to_a_node_is_of_the_address_that_fares_worst():
    trace = step_of(clos().unroute("spine1", "fd00:2::/64")).trace("leaf1", "leaf2")
    assert (trace.address, trace.delivered, trace.dropped) == ("fd00:2::1", 0.5, {"spine1": 0.5})
    assert trace.addresses == {"10.1.2.1": 1, "fd00:2::1": 0.5}


def test_a_node_without_power_keeps_its_addresses_as_a_target():
    trace = step_of(clos().power_off("leaf2"), clos()).trace("leaf1", "leaf2")
    assert trace.addresses == {"10.1.2.1": 0, "fd00:2::1": 0}


def test_a_target_needs_an_address():
    assert step_of(clos().address("spine1", "lo", "10.9.0.1/32")).trace("leaf1", "spine1").address == "10.9.0.1"
    for target, message in {"spine1": "spine1 has no address", RACK: "a prefix; did you mean 10.1.2.1"}.items():
        with pytest.raises(InputError, match=message):
            step_of(clos()).trace("leaf1", target)


def test_a_trace_gives_the_reason_for_each_drop(tmp_path):
    net = clos(2, 4).unroute("spine1", RACK).route("spine2", RACK, type="blackhole").route("spine3", RACK, "leaf1")
    traced = document("trace", stored(tmp_path, net), "leaf1", "10.1.2.1")
    assert sorted((each["outcome"], each["share"], each["text"]) for each in traced["reasons"]) == [
        ("discard-route", 0.25, f"spine2's best match is a discard route for {RACK}"),
        ("looped", 0.25, "it loops between leaf1 and spine3"),
        ("no-route", 0.25, "spine1 has no route to 10.1.2.1"),
    ]
    assert (traced["source"], traced["step"], traced["delivered"]) == ("stored", "baseline", 0.25)
    assert "spine1 has no route to 10.1.2.1" in fabriclab("trace", tmp_path, "leaf1", "leaf2").stdout


def filtering():
    """c originates the rack, b denies it, and a sends everything to b."""
    net = BgpNet("a b", "b c").rack("c", RACK).rack("a", "10.1.1.0/24").route("a", "0.0.0.0/0", "b", protocol="static")
    net.configure("c", " address-family ipv4 unicast", f"  network {RACK}").path("c", RACK).send("c", "b", RACK)
    return net.configure("b", " address-family ipv4 unicast", "  neighbor c route-map IN in", "route-map IN deny 10")


def test_why_names_the_line_in_the_table_in_json_and_in_python(tmp_path):
    out, explanation = stored(tmp_path, filtering()), step_of(filtering()).why("b", RACK)
    assert (explanation.route, explanation.cause.event, explanation.hops[0].node) == (None, "denied", "c")
    assert "route-map IN deny 10" in [line.text for line in explanation.cause.lines]
    answer = document("why", out, "b", RACK)
    assert (answer["cause"]["text"], answer["traffic"]) == (explanation.cause.text, None)
    printed = " ".join(fabriclab("why", out, "b", "c").stdout.split())
    assert printed.index(f"`network {RACK}`") < printed.index("Answer b has no route") < printed.index("IN deny 10")


def test_a_route_that_leads_to_a_drop_is_not_taken_for_the_whole_answer(tmp_path):
    out = stored(tmp_path, filtering())
    answer = document("why", out, "a", "c")
    assert (answer["route"], answer["cause"], answer["traffic"]["delivered"]) == ("0.0.0.0/0", None, 0)
    assert [cause["node"] for cause in answer["traffic"]["causes"]] == ["b"]
    assert document("trace", out, "a", "c")["causes"] == answer["traffic"]["causes"]
    for verb in ("why", "trace"):
        assert "route-map IN deny 10" in " ".join(fabriclab(verb, out, "a", "c").stdout.split())


def test_a_cause_outside_bgp_is_the_one_that_a_finding_gives():
    cause = step_of(filtering().stop_bgpd("b")).why("b", "c").cause
    assert (cause.code, cause.blamed) == ("daemon-not-running", ("b",))


@pytest.mark.parametrize("is_endpoint", [True, False], ids=["an endpoint", "another address"])
def test_a_static_route_that_is_not_installed_comes_before_what_bgp_did(is_endpoint):
    net = BgpNet("a b", "b host").address("b", "host", "10.1.2.1/24").rack("a", "10.1.1.0/24")
    net = net.endpoint("b", RACK) if is_endpoint else net
    assert step_of(net).why("a", "10.1.2.9").cause.code == "not-originated"
    net.configure("a", f"ip route {RACK} 192.0.2.1").state("a", daemons=("zebra", "bgpd", "staticd"))
    explanation = step_of(net).why("a", "10.1.2.9")
    assert [line.text for line in explanation.cause.lines] == [f"ip route {RACK} 192.0.2.1"]
    assert explanation.hops == (explanation.cause,)
    if is_endpoint:
        (finding,) = (each for each in check_black_holes(net.context()).findings if RACK in each.prefixes)
        assert (finding.cause, finding.locations) == (explanation.cause.text, explanation.cause.lines)


def test_routes_names_each_vrf_and_lists_evpn_routes(tmp_path):
    out = stored(tmp_path, fabric())
    lines = [" ".join(line.split()) for line in fabriclab("routes", out, "leaf1", "10.1.2.10").stdout.split("\n")]
    assert {"leaf1, VRF red: 1 kernel route", f"5 10.0.0.2:2 {RACK} best spine1 10.0.0.2 100 1:100"} <= {*lines}
    (leaf,) = document("routes", out, "--vrf", "blue")["nodes"]
    assert [(each["vrf"], each["prefix"]) for each in leaf["routes"]] == [("blue", "10.9.1.0/24")]
    (spine,) = document("routes", out, "spine1", RACK, "--vrf", "red")["nodes"]
    assert [(each["type"], each["peer"]) for each in spine["evpn_paths"]] == [(5, "leaf2")]
    assert "no VRF of leaf2 is called 'blue'" in fabriclab("routes", out, "leaf2", "--vrf", "blue", status=2).stderr


def test_why_follows_a_hosts_traffic_into_its_vrf(tmp_path):
    out = stored(tmp_path, fabric(leaf1={"imports": "9:9"}))
    (cause,) = document("why", out, "host1", "host2")["traffic"]["causes"]
    assert cause["code"] == "route-target-mismatch"
    assert document("why", out, "leaf1", RACK, "--vrf", "red")["cause"]["text"] == cause["text"]
