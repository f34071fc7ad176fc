"""The BAG controller's decisions. tests/live/policy runs it against FRR and ExaBGP."""

import importlib
import math
import sys

import pytest

from fabriclab.resources import IMAGES, POLICIES


@pytest.fixture
def controller(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for folder in (IMAGES, POLICIES):
        monkeypatch.syspath_prepend(folder)
    return importlib.import_module("controller")


@pytest.mark.parametrize(
    ("min_pods", "min_capacity", "bandwidths", "level"),
    [
        (2, 0, [4, 4, 2], 10),
        (2, 0, [1, 2], 3),
        (2, 0, [9], None),
        (1, 0.7, [4, 3], 7),
        (1, 0.7, [2, 2, 2], None),
        (1, 0, [], None),
    ],
)
def test_it_announces_the_aggregate_or_the_alarm(controller, min_pods, min_capacity, bandwidths, level):
    condition = controller.Condition(1, {"10.1.0.0/16": "10.1.255.254/31"}, 10, min_pods, min_capacity)
    pods = {f"10.1.{number}.0/24": bandwidth for number, bandwidth in enumerate(bandwidths)}
    announce, withdraw = condition.commands(pods | {"fd00:1:1::/48": 10})
    if level:
        assert announce.startswith("announce route 10.1.0.0/16 ")
        assert announce.endswith(f"65003:{level} ]")
        assert withdraw.startswith("withdraw route 10.1.255.254/31 ")
    else:
        assert announce.startswith("announce route 10.1.255.254/31 ")
        assert withdraw.startswith("withdraw route 10.1.0.0/16 ")


@pytest.mark.parametrize(
    ("heard", "left"),
    [
        ([(0, 100)], math.inf),
        ([(1, 0), (1, 4)], 6),
        ([(1, 0), (2, 8), (2, 12)], 6),
        ([(1, 0), (3, 1)], 0),
        ([(1, 0), (1, 10)], 0),
        ([(1, 0), (2, 11)], 0),
        ([(3, 0), (1, 1), (2, 2)], 0),
    ],
)
def test_a_node_that_boots_waits_once_for_a_route_to_every_pod(controller, heard, left):
    start_up = controller.StartUp(3)
    assert [start_up.seconds_left(pods, now) for pods, now in heard][-1] == left


def test_a_backup_path_does_not_count_towards_the_condition(controller):
    announce = {"ipv4 unicast": {"fe80::1": [{"nlri": "10.1.2.0/24"}]}}
    pods = controller.updated({"10.1.1.0/24": 5}, {"announce": announce, "attribute": {"community": [[65000, 102]]}})
    assert len(pods) == 2
    condition = controller.Condition(1, {"10.1.0.0/16": "10.1.255.254/31"}, 10, 2, 0)
    assert condition.commands(pods)[0].startswith("announce route 10.1.255.254/31 ")
