import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from fabriclab.model.errors import SettingError
from fabriclab.model.intent import Announcement, Injector
from fabriclab.model.topology import EXABGP_CONF, FRR_DAEMONS
from fabriclab.render.policy import Policy
from tests.render.designs import built, config, design_of

EARLIER_POLICY = Path(__file__).parents[1] / "live" / "policy" / "break_before_make"
HUB = {"regions": ["central", "east", "west"], "hub": "central", "backbone_links": "400G"}
CONTROLLED = {"aggregation": {"min_capacity": "50%", "bandwidth": "surviving"}}


@pytest.mark.parametrize(
    ("fabric", "policy"),
    [
        ({}, {}),
        ({}, CONTROLLED),
        ({}, {"aggregation": {"mode": "static"}, "ucmp": "none"}),
        ({}, {"aggregation": {"mode": "none"}, "ucmp": "link-speed"}),
        ({**HUB, "ip": "ipv6"}, {}),
        ({"kind": "fat-tree"}, {}),
        ({"kind": "torus"}, {}),
        ({"kind": "routed-hosts"}, {}),
        ({"kind": "leaf-spine", "leaves": 2, "spines": 2, "front_end": {"routers": 1}}, {}),
    ],
)
def test_every_list_and_route_map_is_defined_before_it_is_used(fabric, policy):
    topology, _ = built(design_of(**fabric), **policy)
    assert_defined_before_use(topology)
    assert not any("as-set" in config(topology, node) for node in topology.nodes)


def assert_defined_before_use(topology):
    for node in topology.nodes:
        defined = set()
        for line in config(topology, node).splitlines():
            if found := re.match(
                r"(?:route-map|bgp \S+ (?:standard|expanded|access-list)|\S+ prefix-list) (\S+)", line
            ):
                defined.add(found[1])
            elif found := re.search(r"^[^!]*(?: route-map| table-map| call|community|-list) ([A-Z]\S+)", line):
                assert found[1] in defined, f"{node}: {line}"


@pytest.mark.parametrize("template", sorted(EARLIER_POLICY.glob("[!_]*.j2")), ids=lambda path: path.name)
def test_a_copy_of_one_earlier_template_fits_the_others(tmp_path, template):
    shutil.copy(template, tmp_path)
    assert_defined_before_use(built(design_of(**HUB), templates=str(tmp_path), **CONTROLLED)[0])


def floating_routes(topology, node):
    return re.findall(r"^ip route (\S+) ([\d.]+) 250$", config(topology, node), re.MULTILINE)


def test_each_router_above_the_pods_follows_the_anchor_of_every_other_region():
    topology, intent = built(design_of(**HUB, ip="ipv4"))
    central, east, west = (f"10.{region}.0.0/16" for region in (1, 2, 3))
    anchors = {central: "10.0.255.255", east: "10.0.255.254", west: "10.0.255.253"}
    assert floating_routes(topology, "backbone") == list(anchors.items())
    assert floating_routes(topology, "east-bag1") == [(each, anchors[each]) for each in (central, west)]
    assert floating_routes(topology, "east-pod1-spine1") == []
    assert re.findall(r"network (\S+)", config(topology, "east-bag1")) == ["10.0.0.0/14", "10.0.255.254/32"]
    assert {"10.0.0.0/14", "10.0.255.254/32"} < set(intent.reserved)


def test_an_anchor_avoids_the_backbones_prefix():
    design = design_of(**HUB, ip="ipv4", overrides={"backbone": {"prefixes": ["10.0.255.0/24"]}})
    assert floating_routes(built(design)[0], "backbone")[0] == ("10.1.0.0/16", "10.0.254.255")


@pytest.mark.parametrize("mode", ["static", "none"])
def test_only_conditional_aggregation_has_a_safety_net(mode):
    topology, intent = built(aggregation={"mode": mode})
    assert (floating_routes(topology, "east-bag1"), intent.reserved) == ([], ())


@pytest.mark.parametrize(
    ("injected", "policy", "limit"), [(0, {}, 1000), (600, {}, 2000), (0, {"max_prefixes": 50}, 50)]
)
def test_only_long_haul_neighbours_have_a_prefix_limit(injected, policy, limit):
    routes = tuple(Announcement("wan", f"172.20.{each // 256}.{each % 256}/32") for each in range(injected))
    injector = Injector("wan", ("east-bag1",), 64512, announcements=routes)
    text = config(built(injectors=[injector], **policy)[0], "west-bag1")
    assert re.findall(r"(\S+) maximum-prefix (\d+)", text) == [("ACROSS-AGG-LONG-800G", str(limit))] * 2


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    [
        ({}, ("all", None, False)),
        ({"mode": "static", "min_pods": 1}, ("any", None, False)),
        ({"min_pods": 1}, ("count", 1, False)),
        (CONTROLLED["aggregation"], ("capacity", 0.5, True)),
    ],
)
def test_the_intent_states_each_condition(aggregation, expected):
    _, intent = built(aggregation=aggregation)
    conditions = {each.node: (each.condition, each.threshold, each.follows_capacity) for each in intent.aggregates}
    assert conditions["east-bag1"] == expected
    assert conditions["east-pod1-spine1"] == ("any", None, False)


def test_without_aggregation_nothing_is_summarised():
    topology, intent = built(aggregation={"mode": "none"})
    assert not intent.aggregates
    assert not any("aggregate-address" in config(topology, node) for node in topology.nodes)


@pytest.mark.parametrize(("aggregation", "regions"), [({}, []), ({"min_pods": 1}, ["east", "west"])])
def test_only_a_bag_node_that_must_count_runs_the_controller(aggregation, regions):
    topology, _ = built(aggregation=aggregation)
    controlled = [name for name, node in topology.nodes.items() if EXABGP_CONF in node.files]
    assert controlled == [f"{region}-bag{plane}" for region in regions for plane in (1, 2)]


def test_a_smaller_region_needs_all_of_its_pods():
    design = design_of(regions={"east": {}, "west": {"buildings": [{"pods": 1}]}})
    topology, intent = built(design, aggregation={"min_pods": 2})
    assert {each.threshold for each in intent.aggregates if each.node == "west-bag1"} == {1}
    assert b"--min-pods 1;" in topology.nodes["west-bag1"].files[EXABGP_CONF].content


@pytest.mark.parametrize("shape", [{"backup_links": None}, {"planes": 1, "switches_per_plane": 2}])
@pytest.mark.parametrize(("key", "lenient", "strict"), [("min_pods", 1, 2), ("min_capacity", "50%", "100%")])
def test_a_node_may_keep_its_aggregate_without_a_pod_only_if_it_has_a_detour(shape, key, lenient, strict):
    built(design_of(**shape), aggregation={key: strict})
    built(design_of(planes=1), aggregation={key: lenient})
    with pytest.raises(SettingError, match=r"east-bag1 would keep \S+ without one of its pods") as raised:
        built(design_of(**shape), aggregation={key: lenient})
    assert raised.value.keys == ("aggregation", key)


def with_first_pod_holding(*racks):
    design = design_of(ip="ipv4")
    summaries = [
        replace(each, contributors=racks) if each.prefix == "10.1.1.0/24" else each for each in design.summaries
    ]
    return replace(design, summaries=tuple(summaries))


def test_a_signal_avoids_the_racks():
    topology, _ = built(with_first_pod_holding("10.1.1.128/26", "10.1.1.192/26"))
    assert "ip route 10.1.1.127/32 10.1.255.254 " in config(topology, "east-pod1-leaf1")


def test_a_pod_without_a_spare_address_is_refused():
    with pytest.raises(SettingError, match=r"one spare address in 10\.1\.1\.0/24"):
        built(with_first_pod_holding("10.1.1.0/25", "10.1.1.128/25"))


def test_a_region_without_room_for_its_canaries_is_refused():
    design = design_of(ip="ipv4", ipv4_pool="10.0.0.0/21", buildings=[{"pods": 31, "leaves": 1, "gpus_per_server": 1}])
    with pytest.raises(SettingError, match=r"31 spare addresses in 10\.0\.1\.0/24, which has 6 left"):
        built(design)


def test_added_text_goes_by_role_then_domain_then_node_and_stays_text():
    added = {"east-bag1": "! {{ node }} $HOME", "east": "! domain\n", "bag": "! role"}
    topology, _ = built(add=added)
    assert re.findall(r"policy.add\n(.*)", config(topology, "east-bag1")) == ["! role", "! domain", added["east-bag1"]]
    assert "policy.add" not in config(topology, "west-pod1-leaf1")


def test_a_node_overrides_the_state_of_its_role():
    topology, _ = built(states={"east-bag1": "live", "bag": "drained"})
    drained = [node for node in topology.nodes if "bgp graceful-shutdown" in config(topology, node)]
    assert drained == ["east-bag2", "west-bag1", "west-bag2"]


def test_default_timers_are_left_alone():
    timers = re.compile("timer|coalesce")
    assert timers.search(config(built()[0], "east-bag1"))
    assert not timers.search(config(built(timers="default")[0], "east-bag1"))


def test_bfd_starts_its_daemon():
    topology, _ = built(bfd={"interval": "0.1s"})
    assert b"bfdd=yes" in topology.nodes["east-bag1"].files[FRR_DAEMONS].content
    assert "receive-interval 100\n" in config(topology, "east-bag1")


def test_an_injector_keeps_the_route_map_that_its_user_names():
    topology, _ = built(injectors=[Injector("wan", ("east-bag1",), 64512, route_map_in="MINE")])
    assert "route-map MINE in" in config(topology, "east-bag1")
    assert "route-map TO-EXTERNAL out" in config(topology, "east-bag1")


@pytest.mark.parametrize(
    ("policy", "keys", "cause"),
    [
        ({"states": {"east-bga1": "warm"}}, ("states", "east-bga1"), "did you mean 'east-bag1'"),
        ({"add": {"spines": "!"}}, ("add", "spines"), "did you mean 'spine'"),
        ({"aggregation": {"min_pods": 3}}, ("aggregation", "min_pods"), "the largest has 2"),
        ({**CONTROLLED, "ucmp": "none"}, ("ucmp",), "needs UCMP"),
    ],
)
def test_a_setting_that_does_not_fit_the_fabric_is_named(policy, keys, cause):
    with pytest.raises(SettingError, match=cause) as raised:
        built(**policy)
    assert raised.value.keys == keys


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"aggregation": {"min_pods": 1, "min_capacity": "50%"}}, "one condition"),
        ({"aggregation": {"min_capacity": "0%"}}, "above 0%"),
        ({"bfd": {"interval": "1ms"}}, "from 10ms to 60s"),
    ],
)
def test_a_wrong_policy_is_refused(policy, cause):
    with pytest.raises(ValidationError, match=cause):
        Policy.model_validate(policy)
