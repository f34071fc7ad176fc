"""The `lossless` check with settings from the lab file, and which traffic it takes for RoCE."""

from dataclasses import replace

import pytest

from fabriclab.analysis.lossless.paths import paths_between
from fabriclab.analysis.lossless.senders import roce_senders
from fabriclab.checks.judge import judge
from fabriclab.model.errors import InputError
from fabriclab.model.intent import Endpoint
from fabriclab.model.lossless import Lossless, NodeQos, PortQos, SwitchPort
from tests.builders import TIERS, Net, clos, link, port, recording
from tests.lossless_builders import declare, grave, verdict
from tests.overlay_builders import stretched, two_tenants

G = 10**9
WHOLE = "ecn: {min: 150KB, max: 1.5MB}, pause_at: 2MB, ets: {0: 50%, 3: 50%, 6: strict}, headroom: 200KB, cable_m: 100"
WHOLE += ", buffer: 64MB"


def blamed(net):
    return [(each.code, *sorted(x.strip(",") for x in each.message.split() if ":" in x)) for each in grave(net)]


def pair(**fields):
    net = Net(link("a b", **{"speed": 400 * G} | fields)).rack("a", "10.1.1.0/24").rack("b", "10.1.2.0/24")
    return net.interface("a", "b", mtu=9000).interface("b", "a", mtu=9000).converge()


def with_servers():
    net = Net("host1 leaf1", "host2 leaf1", tiers=TIERS)
    return net.rack("host1", "10.1.1.0/24").rack("host2", "10.1.2.0/24").converge()


def test_a_lab_without_settings_has_no_such_check():
    result = judge(recording(clos().intent(), clos().record()))
    assert "lossless" not in [each.name for each in result.scenarios[0].steps[0].checks]


def test_the_empty_section_passes_and_names_what_it_leaves_unknown():
    found = verdict(declare(clos()))
    (finding,) = found.findings
    assert (found.checked, finding.code, finding.severity) == (8, "lossless-unknown", "warning")
    assert all(each in finding.cause for each in ("ECN's thresholds", "the headroom", "shares", "buffers"))


def test_a_whole_declaration_leaves_nothing_unknown():
    assert verdict(declare(pair(), f"{{switches: {{{WHOLE}}}}}")).findings == ()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('{ports: {"spine1:leaf2": {pfc: []}}}', ("not-lossless", "spine1:leaf2")),
        ("{nodes: {spine2: {priorities: {26: 4}}}}", ("not-lossless", "spine2:leaf1", "spine2:leaf2")),
        ('{pfc: [3], ports: {"leaf1:*1": {pfc: [3, 5]}}}', ("pause-too-wide", "leaf1:spine1")),
        ('{ports: {"leaf1:spine2": {ecn: false}}}', ("no-ecn", "leaf1:spine2")),
        ('{ports: {"leaf1:spine2": {ets: {0: 30%, 3: 50%}}}}', ("ets-shares", "leaf1:spine2")),
        ('{ports: {"leaf2:spine2": {ecn: {min: 3MB}, pause_at: 2MB}}}', ("late-ecn", "leaf2:spine2")),
        ('{ports: {"leaf2:spine2": {priorities: {48: 3}}}}', ("cnp-shares-queue", "leaf2:spine2")),
    ],
)
def test_a_mistake_in_the_lab_file_is_found_with_its_line(text, found):
    net = declare(clos(), text)
    assert blamed(net) == [found]
    assert (grave(net)[0].locations[0].file, grave(net)[0].locations[0].line) == ("lab.yml", 1)


def test_a_port_overrides_its_node_which_overrides_every_switch():
    text = '{ports: {"leaf1:spine1": {cable_m: 3}}, nodes: {"leaf*": {cable_m: 2}}, switches: {cable_m: 1}}'
    lossless = declare(clos(), text).intent().lossless
    assert [lossless.at(port(each)).cable_m for each in ("spine1:leaf1", "leaf1:spine2", "leaf1:spine1")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("server", "switch", "codes"),
    [
        ("pfc: []", "dcbx: advertise", {"not-lossless"}),
        ("pfc: [], dcbx: willing", "dcbx: advertise", set()),
        ("pfc: [], dcbx: willing", "dcbx: none", {"not-lossless"}),
        ("pfc: [], dcbx: willing", "dcbx: willing", {"not-lossless"}),
        ("pfc: [3]", "pfc: [4], dcbx: willing", set()),
        ("pfc: [3]", "pfc: [3, 4]", set()),
        ("pfc: [3, 4]", "pfc: [3]", {"pfc-mismatch"}),
    ],
)
def test_a_willing_end_takes_what_the_other_advertises(server, switch, codes):
    net = declare(with_servers(), f"{{servers: {{{server}}}, switches: {{{switch}}}}}")
    assert {each.code for each in grave(net)} == codes


def test_a_willing_server_is_not_blamed_for_its_switch():
    net = declare(with_servers(), "{servers: {dcbx: willing}, switches: {pfc: [4]}}")
    assert [each.nodes for each in grave(net)] == [("leaf1",)]


@pytest.mark.parametrize(
    ("storage", "settings", "codes"),
    [
        ("priority: 1", "ets: {0: 10%, 1: 30%, 3: 60%}", []),
        ("priority: 3", "ets: {0: 40%, 3: 60%}", ["shared-queue"]),
        ("priority: 4", "ets: {0: 40%, 3: 60%, 4: strict}", ["starved-queue"]),
        ("priority: 1", "ets: {0: 100%, 1: strict, 3: strict}", []),
    ],
)
def test_storage_matters_only_on_the_links_that_it_shares(storage, settings, codes):
    def found(**intent):
        others = f"{{storage: {{dscp: 10, {storage}, endpoints: [leaf3]}}}}"
        return blamed(declare(clos(3, 1, **intent), f"{{others: {others}, switches: {{{settings}}}}}"))

    assert found() == [(code, "leaf1:spine1", "leaf2:spine1", "spine1:leaf1", "spine1:leaf2") for code in codes]
    assert found(isolated=(("leaf2", "leaf3"),)) == [(code, "leaf1:spine1", "spine1:leaf1") for code in codes]


@pytest.mark.parametrize(
    ("fields", "settings", "severity"),
    [
        ({"length_m": 80_000}, "headroom: 41MB", None),
        ({"length_m": 80_000}, "headroom: 39.9MB", "failure"),
        ({"delay_ms": 0.4}, "headroom: 39.9MB", "failure"),
        ({"length_m": 80_000}, "headroom: 40.05MB", "warning"),
        ({"length_m": 80_000}, "headroom: 41MB, occupancy: 1.33", "failure"),
        ({"length_m": 100}, "headroom: 80KB", "warning"),
        ({"length_m": 1}, "headroom: 8KB", "failure"),
        ({"length_m": 100, "macsec": True}, "headroom: 80KB", "failure"),
        ({"length_m": 100}, "headroom: auto, cable_m: 100", None),
        ({"length_m": 100, "macsec": True}, "headroom: auto, cable_m: 100", "warning"),
        ({"length_m": 100, "macsec": True}, "headroom: auto, cable_m: 300", None),
    ],
)
def test_headroom_follows_the_link(fields, settings, severity):
    found = verdict(declare(pair(**fields), f"{{macsec_delay: 0.5us, switches: {{{settings}}}}}")).findings
    assert [each.severity for each in found if each.code == "too-little-headroom"] == [severity] * bool(severity)


def test_other_traffic_that_is_declared_lossless_needs_pfc():
    storage = "others: {storage: {dscp: 10, priority: 1, lossless: true}}"
    assert blamed(declare(pair(), f"{{{storage}}}")) == []
    found = blamed(declare(pair(), f"{{{storage}, switches: {{pfc: [3]}}}}"))
    assert found == [("not-lossless", "a:b", "b:a")]


def test_macsecs_delay_is_unknown_until_it_is_given():
    (finding,) = verdict(declare(pair(macsec=True), f"{{switches: {{{WHOLE}}}}}")).findings
    assert (finding.code, finding.cause) == ("lossless-unknown", "MACsec's delay, which adds to the headroom")


def test_an_unknown_speed_is_not_taken_for_enough_headroom():
    (finding,) = verdict(declare(pair(speed=None), f"{{switches: {{{WHOLE}}}}}")).findings
    assert "the speed of some links" in finding.cause


@pytest.mark.parametrize("limit", ["buffer", "headroom_pool"])
def test_headroom_must_fit_the_switch(limit):
    net = declare(pair(length_m=80_000), f"{{switches: {{headroom: 41MB}}, nodes: {{b: {{{limit}: 32MB}}}}}}")
    assert [(each.code, each.nodes) for each in grave(net)] == [("headroom-over-buffer", ("b",))]


@pytest.mark.parametrize("make", [stretched, two_tenants])
@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("{}", []),
        ("{nodes: {spine2: {pfc: []}}}", [("not-lossless", "spine2")]),
        ("{nodes: {leaf1: {tunnel_dscp: 0}}}", [("marking-lost", "leaf1")]),
        ("{nodes: {leaf2: {tunnel_ecn: false}}}", [("marking-lost", "leaf2")]),
        ("{nodes: {spine1: {tunnel_dscp: 0}}}", []),
    ],
)
def test_tunnels_and_the_hops_under_them(make, text, found):
    assert [(each.code, *each.nodes) for each in grave(declare(make(), text))] == found


def test_the_turns_of_a_tunnel_join_its_ends_to_the_underlay():
    paths = paths_between(stretched().context().data_plane, ["host1"], ["host2"])
    turns = {f"{x.ingress}>{x.egress.interface}" for each in paths.peer_of for x in paths.turns(each)}
    through = ("leaf1:host1>{}", "{}:leaf1>leaf2", "leaf2:{}>host2")
    assert turns == {turn.format(spine) for turn in through for spine in ("spine1", "spine2")}


def test_only_the_paths_between_the_named_endpoints_count():
    lossy = "nodes: {leaf3: {pfc: []}}"
    assert grave(declare(clos(3), f"{{{lossy}}}"))
    assert not grave(declare(clos(3), f'{{{lossy}, endpoints: ["leaf1", "*2"]}}'))
    (finding,) = grave(declare(clos(3), f"{{{lossy}, endpoints: [leaf1, leaf2, laef3]}}"))
    assert (finding.severity, "laef3" in finding.message) == ("error", True)


@pytest.mark.parametrize(
    ("name", "speeds", "fails"),
    [
        ("oob1", [None], False),
        ("c", [G], False),
        ("c", [100 * G], True),
        ("c", [G, None, None], True),
        ("bmcity", [None], True),
    ],
)
def test_a_management_switch_is_known_by_its_name_or_its_speeds(name, speeds, fails):
    net = Net("a b", f"a {name}").rack("a", "10.1.1.0/24").rack("b", "10.1.2.0/24").rack(name, "10.1.3.0/24")
    sound = replace(declare(net.converge()).intent().lossless.default, system="SONiC")
    ports = {str(number): SwitchPort(speed) for number, speed in enumerate(speeds)}
    lossy = NodeQos(PortQos(pfc=(), obeys=()), system="SONiC", switch_ports=ports)
    net.intent_fields["lossless"] = Lossless({"a": sound, "b": sound, name: lossy})
    assert bool(grave(net)) == fails
    assert ("not taken for RoCE: management (1)" in verdict(net).summary) != fails
    assert any(f"sent by {name}, left out as management" in each.cause for each in verdict(net).findings) != fails


def test_a_rack_that_is_left_out_for_its_other_traffic_is_named():
    net = declare(clos(3), "{others: {storage: {dscp: 10, endpoints: [leaf3]}}, nodes: {leaf3: {pfc: []}}}")
    assert "whether RoCE is sent by leaf3" in verdict(net).findings[0].cause


def test_one_sender_alone_has_no_path_to_check():
    (finding,) = grave(declare(clos(), "{endpoints: [leaf1]}"))
    assert (finding.severity, "no path was checked" in finding.message) == ("error", True)


def test_where_all_endpoints_are_loopbacks_those_of_the_spines_send_no_roce():
    net = declare(clos())
    loopbacks = [Endpoint(name, name, (f"10.255.0.{n}/32",)) for n, name in enumerate(net.fabric.nodes)]
    intent = replace(net.intent(), endpoints=None)
    assert {each.node for each in roce_senders(intent, intent.lossless, loopbacks).roce} == {"leaf1", "leaf2"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{dscp: 64}", "less than or equal to 63"),
        ("{pfc: [4]}", "must have RoCE's priority, 3"),
        ("{cnp_dscp: 26}", "cannot both have DSCP 26"),
        ("{nodes: {laef1: {}}}", "did you mean 'leaf1'"),
        ("{roles: {leaf: {}}}", "role"),
        ("{ports: {leaf1: {}}}", "NODE:PORT"),
        ('{ports: {"leaf1:eth9": {}}}', "no port matches"),
        ("{switches: {headroom: 5Mb}}", "is not a size"),
        ("{switches: {ets: {3: 120%}}}", "is not a queue's share"),
        ("{servers: {buffer: 1MB}}", "unknown key 'buffer'"),
    ],
)
def test_a_wrong_declaration_is_refused(text, cause):
    with pytest.raises(InputError, match=cause) as refused:
        declare(clos(), text)
    assert refused.value.location.line == 1
