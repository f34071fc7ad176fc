"""The headroom formula against SONiC's published tables, and the headroom in a plan.

The figures are the `xoff` column of `pg_profile_lookup.ini` in sonic-net/sonic-buildimage, at commit 086b03bd70.
"""

import pytest

from fabriclab.analysis.lossless.headroom import needed
from tests.forked_cli import document, fabriclab
from tests.lossless_builders import LONG_HAUL, sonic, write_lossless

G, MTU = 10**9, 9100
# By speed in Gb/s and length in metres.
# device/arista/x86_64-arista_7800r3a_36d2_lc/Arista-7800R3A-36D2-C72/0
ARISTA_7800R3 = {
    (100, 300): 110592,
    (400, 300): 315392,
    (100, 2000): 393216,
    (400, 2000): 1445888,
    (40, 80_000): 5369856,
    (100, 80_000): 13357056,
    (400, 80_000): 53305344,
    (100, 120_000): 20004864,
    (400, 120_000): 79900672,
}
FITTED = 400, 80_000
# device/arista/x86_64-arista_7280r4_32qf_32df/Arista-7280R4-32QF-32DF-64O
ARISTA_7280R4 = {(40, 80_000): 5361664, (800, 80_000): 106573824, (800, 120_000): 159764480}
# device/nexthop/x86_64-nexthop_5010-r0/NH-5010-F-O32-C32/BALANCED
NEXTHOP_5010_AT_120_KM = {100: 15739154, 400: 62653744}
# Arista-7170-64C, Barefoot's newport, Mellanox-SN5600-C224O8 and Mellanox-SN4700-C128
FRUGAL = [(100, 5, 18432), (400, 300, 165888), (10, 250, 14336), (25, 2000, 64512)]
# device/mellanox/x86_64-nvidia_sn5600-r0/ACS-SN5600
NVIDIA_SN5600 = {
    (100, 5): 113664,
    (400, 5): 231424,
    (800, 5): 257024,
    (100, 40): 126976,
    (400, 40): 283648,
    (100, 300): 225280,
    (400, 300): 677888,
    (800, 300): 1150976,
}


@pytest.mark.parametrize(("gbps", "published"), NEXTHOP_5010_AT_120_KM.items())
def test_nexthops_table_is_the_formula_with_nothing_fitted(gbps, published):
    assert 1 < published / needed(gbps * G, 120_000, MTU).safe < 1.05


@pytest.mark.parametrize("table", [ARISTA_7800R3, ARISTA_7280R4])
def test_a_factor_fitted_to_one_of_aristas_rows_predicts_the_others(table):
    fitted = ARISTA_7800R3[FITTED] / needed(FITTED[0] * G, FITTED[1], MTU).safe
    assert fitted == pytest.approx(4 / 3, rel=0.005)
    for gbps, metres in table.keys() - {FITTED}:
        predicted = needed(gbps * G, metres, MTU, occupancy=fitted).safe
        assert predicted == pytest.approx(table[gbps, metres], rel=0.005 if metres >= 80_000 else 0.05)


@pytest.mark.parametrize(("gbps", "metres", "published"), FRUGAL)
def test_a_frugal_vendors_row_is_under_the_estimate_and_is_no_failure(gbps, metres, published):
    need = needed(gbps * G, metres, MTU)
    assert need.least < published < need.safe


@pytest.mark.parametrize(("gbps", "metres"), NVIDIA_SN5600)
def test_nvidias_table_is_the_formula_for_the_smallest_packets_in_cells_of_192_bytes(gbps, metres):
    published = NVIDIA_SN5600[gbps, metres]
    assert needed(gbps * G, metres, MTU).safe < published
    assert needed(gbps * G, metres, MTU, occupancy=192 / 64).safe == pytest.approx(published, rel=0.17)


def test_macsec_adds_its_delay_each_way():
    plain = needed(400 * G, 100, MTU).safe
    assert needed(400 * G, 100, MTU, macsec=True, macsec_delay_ms=0.001).safe - plain == 2 * (50_000 + 32)
    assert needed(400 * G, 100, MTU, macsec=True).safe - plain == 2 * 32


def test_a_plan_without_macsecs_delay_gives_a_lower_bound(tmp_path):
    lab = write_lossless(tmp_path, sonic, 'links: {"leaf1 spine1": {length_m: 10, macsec: true}}')
    complete = {each["switch"]: each["complete"] for each in document("plan", lab)["headroom"]}
    assert (complete["spine1"], complete["spine2"]) == (False, True)


def test_a_plan_has_each_ports_headroom_and_each_switchs_total():
    plan = document("plan", "bag")
    bag = next(each for each in plan["headroom"] if each["switch"] == "east-bag1")
    long_haul = next(each for each in bag["ports"] if each["names"] == ["eth4"])
    assert long_haul["needed_bytes"] == needed(800 * G, 80_000, 9500, macsec=True, macsec_delay_ms=0.001).safe
    assert bag["total_bytes"] == sum(x["needed_bytes"] * x["count"] * x["priorities"] for x in bag["ports"])
    assert bag["total_bytes"] < bag["buffer_bytes"]


@pytest.mark.parametrize(
    ("override", "code"),
    [
        ("fabric.long_haul.distance_km=200", "too-little-headroom"),
        ("lossless.roles.bag.buffer=64MB", "headroom-over-buffer"),
    ],
)
def test_headroom_that_does_not_fit_breaks_a_design_rule(override, code):
    plan = document("plan", "bag", "--set", override, status=1)
    assert [each["code"] for each in plan["broken_rules"]] == [code]


def test_a_plan_of_switches_configs_counts_ports_without_cables(tmp_path):
    done = fabriclab("plan", write_lossless(tmp_path, sonic, LONG_HAUL), status=1)
    assert "Ethernet4" in done.stdout and "headroom that is known" in " ".join(done.stdout.split())
    assert "leaf1:Ethernet1 has 165.9 KB of headroom, and needs 10.04 MB" in done.stdout
