from collections import Counter

import pytest

from fabriclab.analysis.load import demands as patterns
from fabriclab.analysis.load.demands import Groups, senders
from fabriclab.model.errors import InputError
from fabriclab.model.fabric import Fabric, Node
from fabriclab.model.intent import Endpoint, Intent
from fabriclab.model.load import Demand, Rack, Traffic


def groups(**racks):
    """An endpoint's first letter is its region. `None` stands for one without a rack."""
    nodes = {name: Node(name, region=name[0], role="leaf") for name in racks}
    traffic = Traffic(racks={name: rack for name, rack in racks.items() if rack})
    intent = Intent(Fabric(nodes, ()), traffic=traffic, domains={"firsts": tuple(n for n in racks if "1" in n)})
    return Groups(intent, [Endpoint(name, name, ()) for name in racks])


def rates(among, pattern=None, sources="", destinations="", **fields):
    demand = Demand("job", pattern, tuple(sources.split()), tuple(destinations.split()), **fields)
    found = Counter()
    for sender in senders(demand, among):
        for destination, share in sender.shares.items():
            found[f"{sender.endpoint} {destination}"] += sender.rate * share
    return pytest.approx(dict(found))


ONE, TWO, STORE = Rack(speed=100), Rack(nics=2, speed=100), Rack(servers=2, speed=50, use="storage")


def test_all_to_all_gives_every_other_gpu_the_same():
    assert rates(groups(a1=TWO, a2=ONE), "all-to-all") == {"a1 a1": 100, "a1 a2": 100, "a2 a1": 100}


def test_an_all_reduce_keeps_each_ring_on_its_rail():
    rails = {f"{stripe}{rail}": Rack(4, 1, rail, 100) for stripe in "ab" for rail in (1, 2)}
    crossing = dict.fromkeys(["a1 b1", "b1 a1", "a2 b2", "b2 a2"], 100)
    assert rates(groups(**rails), "all-reduce") == crossing | {f"{name} {name}": 300 for name in rails}


def test_a_leaf_that_has_every_rail_is_on_every_ring():
    assert rates(groups(a1=TWO, a2=TWO, a3=TWO), "all-reduce") == {"a1 a2": 200, "a2 a3": 200, "a3 a1": 200}


def test_an_incast_comes_from_everyone_else():
    assert rates(groups(a1=TWO, a2=ONE, a3=TWO), "incast", "", "a3", rate=10) == {"a1 a3": 20, "a2 a3": 10}


def test_a_checkpoint_goes_from_gpus_to_storage_by_size():
    among = groups(a1=TWO, a2=STORE, a3=Rack(use="storage"), a4=None)
    assert rates(among, "checkpoint", total=90) == {"a1 a2": 60, "a1 a3": 30}
    assert rates(among, "checkpoint", "a", "a", total=90) == {"a1 a2": 60, "a1 a3": 30}


@pytest.mark.parametrize(
    ("sources", "destinations", "expected"),
    [
        ("", "", {"a1 b1": 100, "a1 c1": 100, "b1 a1": 200 / 3, "b1 c1": 100 / 3, "c1 a1": 200 / 3, "c1 b1": 100 / 3}),
        ("a b", "", {"a1 b1": 200, "b1 a1": 100}),
        ("a", "c", {"a1 c1": 200}),
        ("a", "", {"a1 b1": 100, "a1 c1": 100}),
    ],
)
def test_regions_send_only_to_other_regions(sources, destinations, expected):
    assert rates(groups(a1=TWO, a2=None, b1=ONE, c1=ONE), "region-to-region", sources, destinations) == expected


def test_a_cell_between_groups_is_shared_among_their_gpus():
    cells = ("a", "b1", 90), ("b1", "a2", 5)
    assert rates(groups(a1=TWO, a2=ONE, b1=ONE), cells=cells) == {"a1 b1": 60, "a2 b1": 30, "b1 a2": 5}


@pytest.mark.parametrize(("name", "members"), [("firsts", "a1 b1"), ("?2", "a2"), ("leaf", "a1 a2 b1"), ("b2", "b2")])
def test_a_group_stands_for_its_gpus_if_it_has_any(name, members):
    assert groups(a1=ONE, a2=ONE, b1=ONE, b2=None).members([name]) == members.split()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("all-to-all", "first"), "did you mean 'firsts'"),
        (("all-to-all", "a1"), "none of this traffic leaves its rack"),
        (("checkpoint",), "no storage rack"),
        (("incast", "a3", "a1"), "a3 has no rack with a NIC speed"),
    ],
)
def test_a_demand_that_means_nothing_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        rates(groups(a1=TWO, a2=ONE, a3=None), *words)


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_PAIRS", 3)
    with pytest.raises(InputError, match="limit of 3 pairs"):
        rates(groups(a1=TWO, a2=ONE), "all-to-all")
