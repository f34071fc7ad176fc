import pytest

from fabriclab.harness.faults.config_diff import FrrDefaults, changes, negated

DELAY = "bgp route-map delay-timer "
BGP = "router bgp 1\n neighbor G peer-group\n neighbor G remote-as external\n neighbor e1 interface peer-group G\n"


def commands(old, new, rejected=(), running="", sysctls=None):
    removals, additions = changes(old, new, rejected, FrrDefaults(lambda: running, sysctls or {}).restated_by)
    lines = [(line.context, negated(line.words)) for line, _ in removals] + [line for line, _ in additions]
    return [" > ".join(" ".join(words) for words in (*context, own)) for context, own in lines]


EVPN = "router bgp 1\n address-family l2vpn evpn\n"
IN_EVPN = "router bgp 1 > address-family l2vpn evpn > "
RED = "vrf red\n vni 9\nexit-vrf\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            EVPN + "vni 1\n route-target import 1:1\nvni 2\n",
            EVPN + "vni 1\nvni 2\n route-target import 1:1\n",
            [IN_EVPN + "vni 1 > no route-target import 1:1", IN_EVPN + "vni 2 > route-target import 1:1"],
        ),
        (
            EVPN + "vni 1\n advertise-svi-ip\nexit-vni",
            EVPN,
            [IN_EVPN + "vni 1 > no advertise-svi-ip", IN_EVPN + "no vni 1"],
        ),
        (
            EVPN + "route-target import 1:1\nroute-target import 1:2",
            EVPN + "route-target import 1:2",
            [IN_EVPN + "no route-target import 1:1"],
        ),
        (EVPN + "rd 1:1", EVPN + "rd 1:2", [IN_EVPN + "rd 1:2"]),
        (EVPN + "neighbor G attribute-unchanged next-hop", EVPN, []),
        ("vrf red\n ip protocol bgp route-map M", "", ["vrf red > no ip protocol bgp route-map M"]),
        ("router bgp 1\n", "router bgp 1 vrf default\n", []),
        (
            RED + "router bgp 1 vrf red\nrouter bgp 1",
            RED + "router bgp 1 vrf red\nrouter bgp 2",
            [
                *("vrf red > no vni 9", "no router bgp 1 vrf red", "no router bgp 1"),
                *("router bgp 1 vrf red", "router bgp 2", "vrf red > vni 9"),
            ],
        ),
    ],
)
def test_overlay_lines_go_and_come_in_their_blocks_and_in_an_order_that_frr_takes(old, new, expected):
    assert commands(old, new) == expected


def test_layout_and_comments_change_nothing():
    assert commands(BGP, "! new\r\n" + BGP.replace(" neighbor", "\tneighbor ").replace("\n", "\r\n") + "exit\n") == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("no ip forwarding", "", ["ip forwarding"]),
        (DELAY + "1", f"{DELAY}0\n{DELAY}1", [DELAY + "0", DELAY + "1"]),
        (BGP + "exit\nrouter bgp\n network 10.0.0.0/8", BGP, ["router bgp 1 > no network 10.0.0.0/8"]),
        (
            BGP + " network 10.0.0.0/8",
            BGP + " network 10.0.0.0/8\n no network 10.0.0.0/8",
            ["router bgp 1 > no network 10.0.0.0/8"],
        ),
        (BGP + " network 10.0.0.0/8\n no network 10.0.0.0/8", BGP, []),
        (
            BGP + " redistribute connected route-map M",
            BGP + " redistribute connected",
            ["router bgp 1 > no redistribute connected route-map M", "router bgp 1 > redistribute connected"],
        ),
        (
            BGP + " redistribute connected route-map M",
            BGP + " redistribute connected route-map N",
            ["router bgp 1 > redistribute connected route-map N"],
        ),
        (
            "route-map M permit 10\n set metric 1\n set tag 5\nroute-map M permit 10\n set metric 2",
            "route-map M permit 10\n set metric 1\n set tag 5",
            ["route-map M permit 10 > no set metric 2", "route-map M permit 10 > set metric 1"],
        ),
        (
            BGP + " neighbor G route-map OLD in\n neighbor G route-map NEW in",
            BGP + " neighbor G route-map OLD in",
            ["router bgp 1 > neighbor G route-map OLD in"],
        ),
        (
            "ip prefix-list P seq 5 permit any\nip prefix-list P seq 5 deny any",
            "ip prefix-list P seq 5 permit any",
            ["no ip prefix-list P seq 5 deny any", "ip prefix-list P seq 5 permit any"],
        ),
        (
            BGP + " maximum-paths 8",
            BGP + " maximum-paths 4\n maximum-paths 8",
            ["router bgp 1 > maximum-paths 4", "router bgp 1 > maximum-paths 8"],
        ),
        (
            "router ospf\n network 10.0.0.0/8 area 0\n network 11.0.0.0/8 area 0",
            "router ospf\n network 10.0.0.0/8 area 0",
            ["router ospf > no network 11.0.0.0/8 area 0"],
        ),
        ("route-map M permit 10\n set metric 1", "", ["no route-map M permit 10"]),
        ("interface e1\n ip address 10.0.0.1/24", "", ["interface e1 > no ip address 10.0.0.1/24"]),
        (
            BGP + " address-family ipv6 unicast\n  network fd00::/64",
            BGP,
            ["router bgp 1 > address-family ipv6 unicast > no network fd00::/64"],
        ),
        (
            BGP + " neighbor G route-map OLD in",
            BGP + " neighbor G route-map NEW in",
            ["router bgp 1 > neighbor G route-map NEW in"],
        ),
        (
            "router bgp 1\n neighbor e1 interface remote-as 2\n neighbor e1 bfd",
            "router bgp 1\n neighbor e1 interface remote-as 3\n neighbor e1 bfd",
            [
                "router bgp 1 > no neighbor e1 interface remote-as 2",
                "router bgp 1 > neighbor e1 interface remote-as 3",
                "router bgp 1 > neighbor e1 bfd",
            ],
        ),
        (
            "bfd\n profile A\n  detect-multiplier 3\n exit\n profile B\n  detect-multiplier 3\n exit\nexit",
            "bfd\n profile A\n  detect-multiplier 3\n exit\n profile B\n  detect-multiplier 5\n exit\nexit",
            ["bfd > profile B > no detect-multiplier 3", "bfd > profile B > detect-multiplier 5"],
        ),
        (
            "ip prefix-list P permit any",
            "ip prefix-list P deny 10.0.0.0/8\nip prefix-list P permit any",
            ["no ip prefix-list P permit any", "ip prefix-list P deny 10.0.0.0/8", "ip prefix-list P permit any"],
        ),
        (
            "ip prefix-list P deny 10.0.0.0/8",
            "ip prefix-list P deny 10.0.0.0/8\nip prefix-list P permit any",
            ["ip prefix-list P permit any"],
        ),
    ],
)
def test_only_what_must_change_is_sent(old, new, expected):
    assert commands(old, new) == expected


def test_a_rejected_line_is_tried_again_and_never_removed():
    assert commands("hostname a\nnonsense", "hostname a\nnonsense", rejected=[2]) == ["nonsense"]
    assert commands("hostname a\nnonsense", "hostname a", rejected=[2]) == []


V4, V6 = (f" address-family ipv{version} unicast\n" for version in (4, 6))


@pytest.mark.parametrize(
    ("kept", "line", "shown", "undo"),
    [
        ("interface e1\n", "no shutdown", "no shutdown", "interface e1 > shutdown"),
        (BGP, "no bgp ebgp-requires-policy", "no bgp ebgp-requires-policy", "router bgp 1 > bgp ebgp-requires-policy"),
        (BGP, "neighbor G activate", V4 + "neighbor G activate", "router bgp 1 > no neighbor G activate"),
        (
            BGP + V6 + "neighbor G activate\n" + V4,
            "no neighbor G activate",
            "no neighbor G activate",
            "router bgp 1 > address-family ipv4 unicast > neighbor G activate",
        ),
        (
            BGP,
            "no neighbor G send-community both",
            V4 + "no neighbor G send-community extended",
            "router bgp 1 > neighbor G send-community both",
        ),
    ],
)
def test_a_line_that_only_restates_a_default_is_not_negated(kept, line, shown, undo):
    assert commands(kept + line, kept, running=kept) == []
    assert commands(kept + line, kept, running=kept + shown) == [undo]


@pytest.mark.parametrize(
    ("line", "at_boot", "expected"),
    [
        ("ip forwarding", "0", []),
        ("ipv6 forwarding", "1", []),
        ("ipv6 forwarding", "0", ["no ipv6 forwarding"]),
        ("no ipv6 forwarding", "0", []),
    ],
)
def test_without_its_line_forwarding_is_as_at_boot(line, at_boot, expected):
    assert commands(line, "", sysctls={"net.ipv6.conf.all.forwarding": at_boot}) == expected
