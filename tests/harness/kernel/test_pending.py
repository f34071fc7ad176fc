import pytest

from fabriclab.harness.kernel import pending
from fabriclab.harness.kernel.devices import Bond, BondMember, Device, MemberLink
from fabriclab.model.fabric import Port
from fabriclab.model.recording import Conditions, Drop

NEAR, FAR = Port("a", "eth1"), Port("b", "eth1")
AGREED, ATTACHED, DEFAULTED, EXPIRED = 0x3F, 0x0F, 0x47, 0x8F
SILENT = Conditions(drops=(Drop(NEAR),))


def node(actor=AGREED, selected=True, link=MemberLink.UP, carrier=True, **settings):
    bond = Bond(**{"mode": "802.3ad", "miimon_ms": 100, "fast_lacp": True, **settings})
    member = BondMember(selected, link, actor=actor, partner=actor)
    return {
        2: Device(2, "bond0", True, True, True, 1500, "bond", 0, b"", bond=bond),
        3: Device(3, "eth1", True, carrier, carrier, 1500, "veth", 2, b"", member=member),
    }


def waits(near, far, conditions=None, tracker=None):
    devices = {"a": near, "b": far}
    tracker = tracker or pending.PendingDevices()
    found = tracker.pending(devices, devices, {NEAR: FAR, FAR: NEAR}, conditions or Conditions())
    return [(each.description, round(each.seconds)) for each in found if each.port == NEAR]


@pytest.mark.parametrize(
    ("near", "far", "conditions", "expected"),
    [
        (node(), node(), None, None),
        (node(carrier=False), node(), None, ("has not noticed that eth1 is down", 2)),
        (node(carrier=False, link=MemberLink.GOING_DOWN, delay_ms=5000), node(), None, ("is down", 7)),
        (node(carrier=False, link=MemberLink.DOWN), node(), None, None),
        (node(link=MemberLink.DOWN), node(), None, ("has not noticed that eth1 is back", 2)),
        (node(carrier=False, mode="balance-xor", miimon_ms=0), node(), None, None),
        (node(ATTACHED, selected=False), node(), None, ("negotiates", 10)),
        (node(EXPIRED), node(), None, ("negotiates", 10)),
        (node(DEFAULTED), node(), None, ("negotiates", 32)),
        (node(DEFAULTED), {}, None, None),
        (node(DEFAULTED & ~1), node(DEFAULTED & ~1), None, None),
        (node(), node(), SILENT, ("LACP is silent", 8)),
        (node(fast_lacp=False), node(), SILENT, ("LACP is silent", 95)),
        (node(DEFAULTED), node(), SILENT, None),
        (node(), node(mode="balance-xor"), None, ("LACP is silent", 8)),
        (node(mode="active-backup", miimon_ms=0, arp_interval_ms=1000), {}, None, ("with ARP", 7)),
    ],
)
def test_a_bond_is_awaited_while_it_is_bound_to_change(near, far, conditions, expected):
    found = waits(near, far, conditions)
    assert [(expected[0] in text, seconds) for text, seconds in found] == ([(True, expected[1])] if expected else [])


def test_a_member_that_stays_out_is_awaited_once_and_again_after_a_change(monkeypatch):
    tracker, standby = pending.PendingDevices(), node(ATTACHED, selected=False)
    for now, near, awaited in (0, standby, True), (9, standby, True), (11, standby, False), (12, node(EXPIRED), True):
        monkeypatch.setattr(pending.time, "monotonic", lambda now=now: now)
        assert bool(waits(near, node(), tracker=tracker)) == awaited
