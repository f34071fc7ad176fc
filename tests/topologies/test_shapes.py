"""Who meets whom in the families other than BAG."""

import pytest
from pydantic import ValidationError

from fabriclab.model.errors import SettingError
from tests.designs import design_of, neighbours


def test_every_leaf_meets_every_spine_on_ports_in_order():
    design = design_of("leaf-spine", leaves=2, spines=2, uplinks="800G + 400G")
    assert [(str(link), link.speed // 10**9) for link in design.fabric.links[:5]] == [
        ("leaf1:eth1 spine1:eth1", 800),
        ("leaf1:eth2 spine1:eth2", 400),
        ("leaf1:eth3 spine2:eth1", 800),
        ("leaf1:eth4 spine2:eth2", 400),
        ("leaf2:eth1 spine1:eth3", 800),
    ]


def test_the_front_end_is_isolated_from_gpus_but_not_from_storage():
    design = design_of("leaf-spine", leaves=2, storage={"leaves": 1}, front_end={})
    assert [endpoint.name for endpoint in design.endpoints] == ["leaf1", "leaf2", "storage1", "frontend1"]
    assert design.isolated == (("frontend1", "leaf1"), ("frontend1", "leaf2"))
    assert {gpu.node for gpu in design.gpus} == {"leaf1", "leaf2"}
    assert {nic.node for nic in design.nics if nic.use == "storage"} == {"storage1"}


@pytest.mark.parametrize(("wiring", "cores"), [("full", [1, 2, 3, 4]), ("planar", [3, 4])])
def test_a_fat_trees_spines_summarise_their_pod_towards_their_cores(wiring, cores):
    design = design_of("fat-tree", cores=4, core_wiring=wiring, ip="ipv4")
    names = [f"core{number}" for number in cores]
    assert neighbours(design, "pod2-spine2") == ["pod2-leaf1", "pod2-leaf2", *names]
    (summary,) = (summary for summary in design.summaries if summary.node == "pod2-spine2")
    assert (summary.prefix, summary.contributors) == ("10.2.0.0/16", ("10.2.1.0/24", "10.2.2.0/24"))
    assert list(summary.towards) == names
    assert ("pod2-leaf1", "pod2-leaf2", "pod2-spine1", "pod2-spine2") in design.detours


def test_planar_cores_must_divide_among_the_spines():
    with pytest.raises(SettingError, match="3 cores cannot be shared equally among 2 planes") as error:
        design_of("fat-tree", cores=3, core_wiring="planar")
    assert error.value.keys == ("cores",)


def test_gpu_i_of_every_server_is_on_leaf_i_of_its_stripe():
    design = design_of("rail", stripes=2, servers=6)
    assert len({gpu.server for gpu in design.gpus}) == 6
    for gpu in design.gpus:
        assert gpu.node == f"{gpu.server.split('-')[0]}-leaf{gpu.index}"


@pytest.mark.parametrize(("cores", "prefix"), [(0, ""), (2, "stripe2-")])
def test_stripes_share_spines_unless_there_are_cores(cores, prefix):
    design = design_of("rail", stripes=2, cores=cores)
    assert neighbours(design, "stripe2-leaf1") == [f"{prefix}spine1", f"{prefix}spine2"]


def test_stripes_must_be_equal():
    with pytest.raises(ValidationError, match="5 servers cannot be shared equally among 2 stripes"):
        design_of("rail", stripes=2, servers=5)


def test_a_torus_wraps_and_a_ring_of_two_has_two_links():
    design = design_of("torus", x=4, y=3, z=2)
    assert {len(ports) for ports in design.fabric.ports_of.values()} == {6}
    assert set(neighbours(design, "node1-1-1")) == {"node2-1-1", "node4-1-1", "node1-2-1", "node1-3-1", "node1-1-2"}


def test_a_routed_server_meets_two_leaves_and_announces_each_gpu():
    design = design_of("routed-hosts", gpus_per_server=2)
    assert neighbours(design, "server3") == ["leaf3", "leaf4"]
    assert design.routers["server3"].originates == (
        "10.0.3.2/32",
        "10.0.3.3/32",
        "fd00:0:0:3::2/128",
        "fd00:0:0:3::3/128",
    )
    assert design.routers["leaf3"].originates == ()
