import pytest

from fabriclab.harness.faults.config_diff import changes, negated

BGP = "router bgp 1\n neighbor G peer-group\n neighbor G remote-as external\n neighbor e1 interface peer-group G\n"


def commands(old, new, rejected=()):
    removals, additions = changes(old, new, rejected)
    lines = [(line.context, negated(line.words)) for line, _ in removals] + [line for line, _ in additions]
    return [" > ".join(" ".join(words) for words in (*context, own)) for context, own in lines]


def test_layout_and_comments_change_nothing():
    assert commands(BGP, "! new\r\n" + BGP.replace(" neighbor", "\tneighbor ").replace("\n", "\r\n") + "exit\n") == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("no ip forwarding", "", ["ip forwarding"]),
        (
            BGP + " network 10.0.0.0/8",
            BGP + " network 10.0.0.0/8\n no network 10.0.0.0/8",
            ["router bgp 1 > no network 10.0.0.0/8"],
        ),
        (BGP + " network 10.0.0.0/8\n no network 10.0.0.0/8", BGP, []),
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
