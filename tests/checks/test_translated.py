"""Findings about a switch whose files were translated."""

from dataclasses import replace

import pytest

from fabriclab.checks.causes.lines import exec_lines
from fabriclab.checks.judge import judge
from fabriclab.checks.translated import in_users_words
from fabriclab.importers.frr_files import appended
from fabriclab.model.errors import Origin
from fabriclab.model.intent import Waiver
from fabriclab.model.recording import Problem
from fabriclab.model.result import Finding, Severity, Status
from fabriclab.model.topology import ExecLine, NodeFile
from tests.builders import clos, recording

BGP, MTU = "router bgp 1", "ip link set dev swp1 mtu 1500"
NVUE = Origin("leaf1.yaml", 4, "router bgp autonomous-system 1")
OWN = Origin("leaf1/frr.conf", 9, BGP)
PORT = Origin("leaf1/config_db.json", 7, "PORT swp1 mtu 1500")


def snapshot_with(origin):
    net = clos()
    net.router("leaf1", BGP)
    snapshot = net.snapshot()
    state = snapshot.nodes["leaf1"]
    router = replace(state.router, origins=(origin,))
    snapshot.nodes["leaf1"] = replace(state, router=router, exec=(ExecLine(MTU, PORT.location, PORT),))
    return snapshot


def test_a_command_is_quoted_as_the_setting_that_made_it():
    snapshot = snapshot_with(OWN)
    finding = Finding("x", Severity.FAILURE, (), f"`{MTU}` is too small", locations=exec_lines(snapshot, "leaf1"))
    reworded = in_users_words(snapshot, finding)
    assert reworded.message == "`PORT swp1 mtu 1500` is too small"
    assert [(each.file, each.line, each.text) for each in reworded.locations] == [(PORT.file, 7, PORT.text)]
    assert in_users_words(snapshot, reworded) == reworded


@pytest.mark.parametrize(
    ("origin", "advice", "added"),
    [
        (
            NVUE,
            "add `neighbor a activate`",
            " (that is FRR's wording; make the same change in the terms of leaf1.yaml)",
        ),
        (OWN, "add `neighbor a activate`", ""),
        (OWN, f"run `{MTU}`", f" (that is Linux's wording; make the same change in the terms of {PORT.file})"),
        (NVUE, "declare `endpoints`, add `vrf: default`, or see `fabriclab why lab a b`", ""),
    ],
)
def test_advice_says_when_its_commands_are_not_the_files_own(origin, advice, added):
    finding = Finding("x", Severity.FAILURE, ("leaf1",), "", advice=advice)
    assert in_users_words(snapshot_with(origin), finding).advice == advice + added


def test_nvue_has_no_daemons_file():
    finding = Finding("x", Severity.FAILURE, ("leaf1",), "", advice="set bgpd=yes in leaf1's daemons file")
    assert in_users_words(snapshot_with(NVUE), finding).advice == "turn on BGP in leaf1's config"


def test_appended_lines_are_not_blamed_on_the_switchs_file():
    config = appended(NodeFile(b"router bgp 1\n", "leaf1.yaml", origins=(NVUE,)), b"neighbor a password x9", "a step")
    assert config.origins == (NVUE, Origin("a step", 1, "neighbor a password (hidden)"))


@pytest.mark.parametrize(
    ("line", "status"), [("system nat *", Status.PASSED), ("system ntp *", Status.ERROR), (None, Status.ERROR)]
)
def test_an_untranslated_setting_is_waived_only_by_its_line(line, status):
    net = clos(waivers=(Waiver("untranslated", "accepted", line=line),))
    note = Problem("untranslated", "leaf1", "no NAT", "system nat mode dynamic", NVUE.location, setting="system nat")
    assert judge(replace(recording(net.intent(), net.record()), notes=(note,))).status is status
