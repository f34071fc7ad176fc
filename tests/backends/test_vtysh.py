"""The outputs are those of FRR 8.4.4 and 10.3."""

import pytest

from fabriclab.backends.frr import lost_refusal, rejected_lines

CONFIG = """\
ip prefix-list GOOD permit 10.0.0.0/16
ip prefix-list A permit 10.0.0.0/16 ge 8
interface eth1
 ip address 224.0.0.1/24
exit
exit
ip route 10.6.0.0/24 blackhole
exit
"""
GROUP = """\
% Configuration failed.

Error type: validation
Error description: Invalid prefix range for 10.0.0.0/16: Make sure that mask length <= ge <= le
The following commands were dynamically grouped into the same transaction and rejected:
- ip prefix-list GOOD permit 10.0.0.0/16
- ip prefix-list A permit 10.0.0.0/16 ge 8
"""
BAD_RANGE = (
    2,
    "Invalid prefix range for 10.0.0.0/16: Make sure that mask length <= ge <= le; "
    "FRR also dropped the lines that it committed together with this one",
)


@pytest.mark.parametrize(
    ("status", "output", "expected"),
    [
        (0, "", []),
        (0, "% Can't enter config; running datastore locked by another session\n", []),
        (0, "The route-map 'X' does not exist.\n", []),
        (0, "% Graceful restart configuration changed, reset all peers to take effect\n", []),
        (2, "line 4: % Unknown command[17]:  ip address 224.0.0.1/24\n", [(4, "unknown command")]),
        (4, "line 4: % Command incomplete[4]:  ip address\n\n", [(4, "command incomplete")]),
        (
            13,
            "The route-map 'X' does not exist.\n% Invalid address\n"
            "line 4: Failure to communicate[13] to zebra, line:  ip address 224.0.0.1/24\n\n",
            [(4, "Invalid address")],
        ),
        (0, GROUP, [BAD_RANGE]),
        (
            13,
            GROUP + "line 3: Failure to communicate[13] to zebra, line: interface eth1\n\n" + GROUP,
            [BAD_RANGE, (3, "it was dropped along with the refused lines before it")],
        ),
        (
            0,
            "% Configuration failed.\n\ninvalid address 224.0.0.1/24\n",
            [(4, "invalid address 224.0.0.1/24; FRR also dropped the lines that it committed together with this one")],
        ),
        (
            2,
            "line 7: % Unknown command[3]: ip route 10.6.0.0/24 blackhole\n",
            [(7, "an earlier `exit` outside any block has ended the configuration")],
        ),
        (
            0,
            "line 6: Warning[4]...: early exit from config file\n",
            [(6, "FRR stops reading at an `exit` outside any block, and ignores the rest of the file")],
        ),
        (
            0,
            "% [ZEBRA] Unknown command: XFRR_end_configuration\n",
            [(None, "an `exit` outside any block kept the daemons from hearing that the config was complete")],
        ),
        (0, "line 8: Warning[4]...: early exit from config file\n", []),
        (0, "% Something that names no line\n", [(None, "Something that names no line")]),
        (1, "Exiting: failed to connect to any daemons.\n", [(None, "Exiting: failed to connect to any daemons.")]),
        (139, "", [(None, "vtysh ended with status 139")]),
    ],
)
def test_each_complaint_gets_its_line(status, output, expected):
    problems = rejected_lines("r1", CONFIG, "r1.conf", status, output)
    assert [(problem.location.line, problem.cause) for problem in problems] == expected


def test_a_problem_quotes_the_line_and_names_the_source():
    (problem,) = rejected_lines("r1", "!\r\n oops\r\n", "r1.conf", 2, "line 2: % Unknown command[4]:  oops\r\n")
    assert (problem.kind, problem.node, problem.text) == ("rejected-line", "r1", "oops")
    assert str(problem.location) == "r1.conf:2"


def test_a_refusal_is_taken_from_the_log_of_an_mgmtd_that_died_of_it():
    config, output = "interface lo\n ip address 224.0.0.1/24\n", "Warning: closing connection to mgmtd because of an"
    log = "ERROR: CFGDATA_CREATE_REQ sent to 'zebra' failed txn-id: 3 err: invalid address 224.0.0.1/24\naborting"
    (problem,) = rejected_lines("r", config, "r.conf", 0, output + lost_refusal(output, log))
    assert (problem.location.line, problem.cause[:15]) == (2, "invalid address")
    assert lost_refusal("", log) == ""
