import pytest

from fabriclab.analysis.targets import parse_target
from fabriclab.harness.faults.active import combined, conditions_under, faults_of, without
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import Fabric, Link, Node, Port
from fabriclab.model.intent import Intent
from fabriclab.model.recording import Conditions, Drop
from fabriclab.model.scenario import Drain, Fail, FaultMode

A1, A2, A3, B1, B2, H1 = (Port(name[0], f"e{name[1]}") for name in ("a1", "a2", "a3", "b1", "b2", "h1"))
FABRIC = Fabric({name: Node(name) for name in "abh"}, (Link(A1, B1), Link(A2, B2), Link(A3, H1)))
INTENT = Intent(FABRIC, domains={"hall": ("a", "h"), "feed": ("a", "b")})
DAEMONS = {"a": ["zebra", "bgpd"], "b": ["zebra", "bgpd"], "h": []}


def target(words):
    return parse_target(words.split())


def after(*steps):
    """Each step is an action, or the words of a target to restore."""
    faults = []
    for step in steps:
        is_restore = isinstance(step, str)
        faults = (
            without(faults, target(step), INTENT) if is_restore else combined(faults, faults_of(step, INTENT, DAEMONS))
        )
    return conditions_under(faults, Conditions())


def test_restoring_a_domain_leaves_what_another_holds_and_restoring_a_node_does_not():
    both = Fail(target("domain hall")), Fail(target("domain feed"))
    assert after(*both, "domain hall").powered_off == ("a", "b")
    assert after(*both, "node a").powered_off == ("b", "h")
    assert after(Fail(target("node a")), "domain hall") == Conditions()


def test_a_link_and_its_node_are_restored_apart():
    both = Fail(target("link a b")), Fail(target("node a"))
    assert after(*both, "node a") == Conditions(down=(A1, A2, B1, B2))
    assert after(*both, "link b:e1 a") == Conditions(powered_off=("a",), down=(A2, B2))


def test_the_latest_loss_in_each_direction_counts():
    light = Fail(target("link a h"), FaultMode.SILENT, loss=0.1)
    heavy = Fail(target("link h a"), FaultMode.SILENT, one_way=True)
    assert after(light, heavy).drops == (Drop(A3, 1.0), Drop(H1, 0.1))
    assert after(light, heavy, light).drops == (Drop(A3, 0.1), Drop(H1, 0.1))


def test_a_domain_is_drained_where_it_runs_bgp():
    assert after(Drain(target("domain hall"))).drained_nodes == ("a",)


SWAP = Fail(target("link a:e1 b"), FaultMode.SWAP, swap_with=target("link a h"))


def test_swapped_links_exchange_their_second_ends():
    assert after(SWAP).rewired == ((A1, H1), (A3, B1))
    assert after(SWAP, "link h a") == Conditions()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Fail(target("link a b"), FaultMode.SWAP, swap_with=target("link a h"))], "is 2 cables"),
        ([Fail(target("link a h"), FaultMode.SWAP, swap_with=target("link h a"))], "with itself"),
        ([Fail(target("link a h"), FaultMode.SWAP)], "needs two links"),
        ([SWAP, Fail(target("link a h"))], "can have no other fault"),
        ([Fail(target("link a h"), FaultMode.SILENT, loss=0)], "more than 0%"),
        ([Fail(target("link a h"), FaultMode.CRASH)], "a link runs no bgpd"),
        ([Fail(target("node a"), FaultMode.CRASH, daemon="ospfd")], "no daemon of node a is called 'ospfd'"),
    ],
)
def test_an_impossible_fault_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        after(*steps)
