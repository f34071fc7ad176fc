"""The `lossless` check on switches' own files: sound fabrics pass, and each planted mistake is found at its port."""

from functools import partial
from pathlib import Path

import pytest

from fabriclab.checks.context import StepContext
from fabriclab.checks.lossless import check
from fabriclab.common.codec import decode, encode
from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.model.errors import InputError
from fabriclab.model.recording import Recording
from tests.diff_builders import diff_of
from tests.labfile.labs import write
from tests.lossless_builders import LONG_HAUL, cumulus, edited, grave, routed_net, sonic, verdict, write_lossless
from tests.nvue_builders import as_commands, as_yaml, respelled

EVERY_PORT = "Ethernet1 Ethernet2"
BY_HAND = """qos mapping default-global trust l3
qos pfc default-global switch-priority 3
qos congestion-control default-global traffic-class 3 min-threshold 40000"""


def on_port(port, feature, *settings):
    return *(f"qos {feature} own {each}" for each in settings), f"interface {port} qos {feature} profile own"


def cited(finding):
    """The lines of the user's files that a finding points at."""
    return " ".join(Path(each.file).read_text().splitlines()[each.line - 1] for each in finding.locations)


def only(net):
    (finding,) = grave(net)
    return finding


SOUND = {
    "qos roce": (cumulus, {}),
    "as YAML": (cumulus, {"form": as_yaml}),
    "the newer spelling": (lambda name: respelled(cumulus(name)), {}),
    "the bare word": (partial(cumulus, roce="qos roce"), {}),
    "by hand": (partial(cumulus, roce=BY_HAND), {}),
    "another priority everywhere": (
        lambda name: cumulus(
            name,
            "qos pfc default-global switch-priority 2",
            "qos mapping default-global dscp 24-31 switch-priority 2",
            "qos egress-queue-mapping default-global switch-priority 2 traffic-class 3",
        ),
        {},
    ),
    "a long cable that the port is set for": (
        lambda name: cumulus(name, "qos pfc default-global cable-length 80000"),
        {"lab": LONG_HAUL},
    ),
    "the cable's older setting": (lambda name: cumulus(name, "qos roce cable-length 80000"), {"lab": LONG_HAUL}),
    "a snippet for hashing": (
        lambda name: cumulus(name, "system config snippet x file /etc/cumulus/datapath/traffic.conf"),
        {},
    ),
    "SONiC": (sonic, {"lab": "lossless: {}"}),
    "SONiC's own DSCP": (partial(sonic, dscp=3), {}),
    "old references": (partial(sonic, old=True), {}),
    "dynamic buffers": (partial(sonic, dynamic=True), {}),
    "groups left to buffermgrd": (lambda name: edited(sonic(name), "BUFFER_PG"), {}),
    "a class with another number than its priority": (
        lambda name: edited(
            sonic(name), "DSCP_TO_TC_MAP AZURE 26=5", "TC_TO_PRIORITY_GROUP_MAP AZURE 5=3", "TC_TO_QUEUE_MAP AZURE 5=3"
        ),
        {"lab": "lossless: {}"},
    ),
    "both systems": (cumulus, {"spine1": sonic("spine1"), "lab": "lossless: {}"}),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_fabric_passes(tmp_path, name):
    make, keywords = SOUND[name]
    found = verdict(routed_net(write_lossless(tmp_path, make, **keywords)))
    assert found.checked == 8
    assert {(each.code, each.severity) for each in found.findings} <= {("lossless-unknown", "warning")}


# What is planted in spine1, the code, the ports that are blamed, and a part of the line that is cited.
IN_NVUE = {
    "lossy mode": (["qos roce mode lossy"], "not-lossless", "swp1 swp2", "lossy"),
    "RoCE off": (["qos roce enable off"], "not-lossless", "swp1 swp2", "enable"),
    "a profile for another priority": (on_port("swp2", "pfc", "switch-priority 4"), "not-lossless", "swp2", "4"),
    "pauses ignored": (on_port("swp1", "pfc", "switch-priority 3", "rx disable"), "not-lossless", "swp1", "disable"),
    "pauses not sent": (on_port("swp1", "pfc", "switch-priority 3", "tx disable"), "not-lossless", "swp1", "disable"),
    "the DSCP is not trusted": (on_port("swp2", "mapping", "trust l2"), "not-lossless", "swp2", "l2"),
    "the DSCP is remapped": (
        ["qos mapping default-global dscp 26 switch-priority 1"],
        "not-lossless",
        "swp1 swp2",
        "1",
    ),
    "best effort is paused": (on_port("swp1", "pfc", "switch-priority 0,3"), "pause-too-wide", "swp1", "0"),
    "link pause": (on_port("swp2", "link-pause", "tx enable"), "pause-too-wide", "swp2", "own"),
    "one more priority": (on_port("swp1", "pfc", "switch-priority 3-4"), "pfc-mismatch", "swp1", "3-4"),
    "ECN off": (on_port("swp2", "congestion-control", "traffic-class 3 ecn disable"), "no-ecn", "swp2", "disable"),
    "thresholds swapped": (
        on_port("swp1", "congestion-control", "traffic-class 3 min-threshold 2000000"),
        "late-ecn",
        "swp1",
        "2000000",
    ),
    "notifications with RoCE": (
        ["qos egress-queue-mapping default-global switch-priority 6 traffic-class 3"],
        "cnp-shares-queue",
        "swp1 swp2",
        "3",
    ),
    "best effort with RoCE": (
        ["qos egress-queue-mapping default-global switch-priority 0 traffic-class 3"],
        "shared-queue",
        "swp1 swp2",
        "3",
    ),
    "shares over 100%": (
        on_port("swp1", "egress-scheduler", "traffic-class 0,3 bw-percent 70"),
        "ets-shares",
        "swp1",
        "70",
    ),
    "no share": (on_port("swp2", "egress-scheduler", "traffic-class 0 bw-percent 100"), "starved-queue", "swp2", "own"),
    "strict best effort": (
        on_port("swp2", "egress-scheduler", "traffic-class 3 bw-percent 100", "traffic-class 0 mode strict"),
        "starved-queue",
        "swp2",
        "strict",
    ),
    "a small port buffer": (
        on_port("swp1", "pfc", "switch-priority 3", "port-buffer 15000", "xoff-threshold 10000"),
        "too-little-headroom",
        "swp1",
        "15000",
    ),
    "rewriting": (
        ["qos remark default-global rewrite l3", "qos remark default-global switch-priority 3 dscp 10"],
        "marking-lost",
        "swp1 swp2",
        "10",
    ),
}


def assert_blames(finding, code, node, ports, line):
    named = {word.strip(",") for word in finding.message.split() if ":" in word}
    assert (finding.code, finding.severity, finding.nodes) == (code, "failure", (node,))
    assert named == {f"{node}:{port}" for port in ports.split()}
    assert node in finding.locations[0].file
    assert line in cited(finding)


@pytest.mark.parametrize("form", [as_commands, as_yaml])
@pytest.mark.parametrize("name", IN_NVUE)
def test_a_mistake_in_nvue(tmp_path, name, form):
    settings, code, ports, line = IN_NVUE[name]
    config = cumulus("spine1", *settings, roce="" if name == "RoCE off" else "qos roce enable on")
    if form is as_yaml and name == "RoCE off":
        line = "off"
    assert_blames(
        only(routed_net(write_lossless(tmp_path, cumulus, form=form, spine1=config))), code, "spine1", ports, line
    )


IN_SONIC = {
    "no entry": (["PORT_QOS_MAP Ethernet2"], "not-lossless", "Ethernet2", "Ethernet2"),
    "another priority": (["PORT_QOS_MAP Ethernet1 pfc_enable=4"], "not-lossless", "Ethernet1", "pfc_enable"),
    "a misspelt map": (["PORT_QOS_MAP Ethernet1 tc_to_pg_map=AZUER"], "not-lossless", "Ethernet1", "AZUER"),
    "the wrong queue is paused": (["MAP_PFC_PRIORITY_TO_QUEUE AZURE 3=4"], "not-lossless", EVERY_PORT, '"3": "4"'),
    "best effort is paused": (["PORT_QOS_MAP Ethernet2 pfc_enable=1,3"], "pause-too-wide", "Ethernet2", "1,3"),
    "a lossy priority group": (["TC_TO_PRIORITY_GROUP_MAP AZURE 3=0"], "no-headroom", EVERY_PORT, '"3": "0"'),
    "no headroom": (["BUFFER_PROFILE lossless xoff=0"], "no-headroom", EVERY_PORT, "xoff"),
    "a profile that is not there": (["BUFFER_PG Ethernet1|3-4 profile=gone"], "no-headroom", "Ethernet1", "gone"),
    "a longer cable than the profile's": (
        ["CABLE_LENGTH AZURE Ethernet2=2000m"],
        "too-little-headroom",
        "Ethernet2",
        "xoff",
    ),
    "no WRED profile": (["QUEUE Ethernet1|3 wred_profile"], "no-ecn", "Ethernet1", "Ethernet1|3"),
    "ECN off": (["WRED_PROFILE marks ecn=ecn_none"], "no-ecn", EVERY_PORT, "ecn_none"),
    "ECN after the pause": (["WRED_PROFILE marks green_min_threshold=8000000"], "late-ecn", EVERY_PORT, "8000000"),
    "no chance of a mark until after the pause": (
        ["WRED_PROFILE marks green_drop_probability=0"],
        "late-ecn",
        EVERY_PORT,
        "dynamic_th",
    ),
    "a static threshold before ECN": (
        ["BUFFER_PROFILE lossless static_th=100000"],
        "late-ecn",
        EVERY_PORT,
        "static_th",
    ),
    "notifications as best effort": (["DSCP_TO_TC_MAP AZURE 48=1"], "cnp-shares-queue", EVERY_PORT, '"48"'),
    "strict best effort": (["QUEUE Ethernet2|1 scheduler=first"], "starved-queue", "Ethernet2", "first"),
}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("name", IN_SONIC)
def test_a_mistake_in_sonic(tmp_path, name, old):
    changes, code, ports, line = IN_SONIC[name]
    reference = write_lossless(tmp_path, sonic, spine1=edited(sonic("spine1", old=old), *changes))
    assert_blames(only(routed_net(reference)), code, "spine1", ports, line)


@pytest.mark.parametrize(("node", "ports"), [("spine2", "swp1 swp2"), ("leaf2", "swp1 swp2 swp3 swp4")])
def test_one_switch_without_any_qos_is_lossy(tmp_path, node, ports):
    finding = only(routed_net(write_lossless(tmp_path, cumulus, **{node: cumulus(node, roce="")})))
    assert_blames(finding, "not-lossless", node, ports, "nv set")
    assert "`qos roce` is off" in finding.cause


def test_the_defaults_of_the_two_systems_disagree(tmp_path):
    defaults = edited(sonic("spine1", dscp=3), *(f"PORT_QOS_MAP Ethernet{n} pfc_enable=3,4" for n in (1, 2)))
    finding = only(routed_net(write_lossless(tmp_path, cumulus, spine1=defaults)))
    assert_blames(finding, "not-lossless", "spine1", EVERY_PORT, '"26": "1"')


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_breakout_port_without_buffers_fails_although_the_lab_has_no_server_on_it(tmp_path, dynamic):
    leaf = edited(sonic("leaf1", dynamic=dynamic), "PORT Ethernet4 speed=25000", "BUFFER_PG Ethernet4|3-4")
    finding = only(routed_net(write_lossless(tmp_path, sonic, leaf1=leaf)))
    assert_blames(finding, "no-headroom", "leaf1", "Ethernet4", "pfc_enable")


def test_a_port_outside_the_subnets_with_roce_may_be_lossy(tmp_path):
    leaf = edited(sonic("leaf1"), "VLAN_MEMBER Vlan10|Ethernet4", "PORT_QOS_MAP Ethernet4")
    assert not grave(routed_net(write_lossless(tmp_path, sonic, leaf1=leaf)))


@pytest.mark.parametrize(
    ("make", "port", "line"),
    [(cumulus, "swp1", "qos roce"), (sonic, "Ethernet1", "xoff"), (partial(sonic, dynamic=True), "Ethernet1", "300m")],
)
def test_too_little_headroom_at_80_km(tmp_path, make, port, line):
    found = grave(routed_net(write_lossless(tmp_path, make, LONG_HAUL)))
    for finding, node in zip(sorted(found, key=lambda each: each.nodes), ("leaf1", "spine1"), strict=True):
        assert_blames(finding, "too-little-headroom", node, port, line)
        assert "80 km" in finding.cause and "10.04 MB" in finding.cause


def test_macsec_in_a_sonic_config_counts_towards_the_headroom(tmp_path):
    def found(*changes):
        spine = edited(sonic("spine1"), "BUFFER_PROFILE lossless xoff=60000", *changes)
        return grave(routed_net(write_lossless(tmp_path, sonic, "lossless: {macsec_delay: 1us}", spine1=spine)))

    assert not found()
    assert_blames(*found("PORT Ethernet2 macsec=keys"), "too-little-headroom", "spine1", "Ethernet2", "xoff")


def test_a_lossy_backup_path_shows_only_after_a_link_fails(tmp_path):
    net = routed_net(write_lossless(tmp_path, cumulus, spine2=cumulus("spine2", "qos roce mode lossy")))
    net.route("leaf1", "10.1.2.0/24", "swp1").route("leaf2", "10.1.1.0/24", "swp1")
    assert not grave(net)
    assert_blames(only(net.cut("leaf1:swp1").converge()), "not-lossless", "spine2", "swp1 swp2", "lossy")


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        (["interface swp1 qos pfc profile absent"], "the profile absent is not defined"),
        (["qos pfc default-global switch-priority 9"], "must be a number from 0 to 7"),
        (["qos roce mode future"], "defaults of this mode are not known"),
        (["system config snippet x file /etc/cumulus/datapath/qos/qos_features.conf"], "a snippet"),
    ],
)
def test_what_cannot_be_read_is_an_error_until_the_lab_file_gives_it(tmp_path, settings, why):
    spine = cumulus("spine1", *settings)
    finding = only(routed_net(write_lossless(tmp_path, cumulus, spine1=spine)))
    assert (finding.code, finding.severity, finding.nodes) == ("lossless-unknown", "error", ("spine1",))
    assert why in finding.cause
    assert only(routed_net(write_lossless(tmp_path, cumulus, "lossless: {}", spine1=spine))).severity == "error"
    given = "lossless: {nodes: {spine1: {pfc: [3], priorities: {26: 3}}}}"
    assert not grave(routed_net(write_lossless(tmp_path, cumulus, given, spine1=spine)))


def test_the_lab_file_cannot_make_a_lossy_config_lossless(tmp_path):
    lab = "lossless: {switches: {pfc: [3], priorities: {26: 3}}}"
    found = grave(routed_net(write_lossless(tmp_path, partial(cumulus, roce=""), lab)))
    assert [each.code for each in found] == ["not-lossless"] * 4


@pytest.mark.parametrize("headroom", ["1MB", "auto"])
def test_the_lab_file_cannot_give_a_port_more_headroom_than_its_whole_buffer(tmp_path, headroom):
    spine = cumulus("spine1", "qos pfc default-global port-buffer 2000")
    lab = f"lossless: {{switches: {{headroom: {headroom}}}}}"
    assert only(routed_net(write_lossless(tmp_path, cumulus, lab, spine1=spine))).code == "too-little-headroom"


@pytest.mark.parametrize(
    ("changes", "unknown"),
    [
        (["BUFFER_PG"], "the platform's table"),
        (["BUFFER_PROFILE lossless size=0"], "how much of the port's buffer is headroom"),
        (["ACL_RULE edge|10 DSCP_ACTION=0"], "an access list sets the DSCP"),
        (["SCHEDULER even pir=1000"], "the queues' shares"),
    ],
)
def test_what_a_sonic_file_does_not_prove_is_unknown(tmp_path, changes, unknown):
    for spine, is_named in ((sonic("spine1"), False), (edited(sonic("spine1"), *changes), True)):
        (finding,) = verdict(routed_net(write_lossless(tmp_path, sonic, spine1=spine))).findings
        assert (unknown in finding.cause) == is_named


@pytest.mark.parametrize(
    "setting",
    [
        "qos pfc default-global cabel-length 5",
        "qos traffic-pool default-lossy switch-priority 3",
        "qos advance-buffer-config default-global shared-headroom oversubscription-ratio 8",
    ],
)
def test_a_setting_that_is_not_read_is_named_with_its_line(tmp_path, setting):
    (finding,) = verdict(routed_net(write_lossless(tmp_path, cumulus, spine1=cumulus("spine1", setting)))).findings
    assert setting in cited(finding)


def test_a_fabric_that_is_lossy_on_purpose_is_not_checked(tmp_path):
    assert load_lab(write_lossless(tmp_path, partial(cumulus, roce=""))).intent.lossless is None
    found = verdict(routed_net(write_lossless(tmp_path, partial(cumulus, roce="qos roce mode lossy"))))
    assert (found.checked, found.findings) == (0, ())


@pytest.mark.parametrize(
    "make",
    [
        lambda name: edited(sonic(name), "TC_TO_QUEUE_MAP"),
        lambda name: cumulus(name, "qos pfc default-global tx disable"),
    ],
)
def test_a_mistake_that_stops_pfc_on_every_switch_does_not_turn_the_check_off(tmp_path, make):
    assert [each.code for each in grave(routed_net(write_lossless(tmp_path, make)))] == ["not-lossless"] * 4


def test_a_fabric_whose_pfc_is_unknown_everywhere_says_so(tmp_path):
    found = verdict(routed_net(write_lossless(tmp_path, lambda name: cumulus(name, "qos roce mode future"))))
    assert (found.checked, [(each.code, len(each.nodes)) for each in found.findings]) == (0, [("lossless-unknown", 4)])


def test_a_dscp_that_was_inferred_is_named(tmp_path):
    (finding,) = verdict(routed_net(write_lossless(tmp_path, partial(sonic, dscp=3)))).findings
    assert "whether the NICs send RoCE as DSCP 3" in finding.cause


def test_a_stored_run_gives_the_same_findings(tmp_path):
    reference = write_lossless(tmp_path, cumulus, LONG_HAUL, spine1=sonic("spine1"))
    context = routed_net(reference).context()
    stored = decode(Recording, encode(context.recording))
    assert check(StepContext(stored, None, stored.baseline)) == check(context)


@pytest.mark.parametrize("lab", ["", "lossless: {}"])
def test_a_generated_copy_has_the_findings_of_the_configs(tmp_path, lab):
    def findings(reference):
        return [(each.code, each.message, each.cause) for each in verdict(routed_net(reference)).findings]

    spines = {"spine1": sonic("spine1"), "spine2": cumulus("spine2", "qos roce mode lossy")}
    reference = write_lossless(tmp_path, cumulus, lab, **spines)
    write(tmp_path / "out", {name: content.decode() for name, content in generate_files(reference).items()})
    copy = str(tmp_path / "out/lab.lab.yml")
    assert findings(copy) == findings(reference)
    assert only(routed_net(copy)).locations[0].file.endswith("lab.qos.json")
    (tmp_path / "out/lab.qos.json").write_text("[1]")
    with pytest.raises(InputError, match="not a file of QoS settings"):
        load_lab(copy)


def test_a_diff_reports_a_change_that_breaks_no_rule_and_welcomes_a_repair(tmp_path):
    def changes(before, after):
        sides = (routed_net(write_lossless(tmp_path, cumulus, spine1=cumulus("spine1", *x))) for x in (before, after))
        return [each for cause in diff_of(*sides).causes for each in cause.changes]

    (change,) = changes([], ["qos congestion-control default-global traffic-class 3 min-threshold 90000"])
    assert (change.kind, change.rating, change.nodes) == ("settings", "regression", ("spine1",))
    assert "150000" in change.before and "queue 3 from 90000" in change.after
    assert {each.rating for each in changes(["qos roce mode lossy"], [])} == {"harmless"}
    assert changes([], ["qos roce mode lossless"]) == []
    for setting in ("qos congestion-control default-global traffic-class 3 probability 5", "qos new-feature on"):
        assert [each.rating for each in changes([], [setting])] == ["regression"]


def test_turning_pfc_off_everywhere_is_no_repair(tmp_path):
    settings = "qos congestion-control default-global traffic-class 3 ecn disable", "qos roce mode lossy"
    sides = (routed_net(write_lossless(tmp_path, partial(cumulus, roce=f"qos roce\n{each}"))) for each in settings)
    assert "regression" in {each.rating for cause in diff_of(*sides).causes for each in cause.changes}
