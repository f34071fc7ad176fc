import pytest

from fabriclab.labfile.load import generate_files, load_lab
from fabriclab.model.load import LoadLimits, Rack, Traffic
from tests.labfile.labs import FABRIC_HEAD, load_text, refusal, write

G = 10**9
JOB = "traffic: {demands: {job: {pattern: all-to-all}}}\n"


def test_a_fabric_knows_its_racks_if_there_is_traffic(tmp_path):
    assert load_lab("stripes").intent.traffic.racks["stripe2-leaf3"] == Rack(4, 1, 3, 400 * G)
    assert load_lab("storage-frontend").intent.traffic.racks["storage1"] == Rack(4, 1, 1, 200 * G, "storage")
    assert load_text(tmp_path, "", head=FABRIC_HEAD).intent.traffic == Traffic()


def test_a_matrix_and_changed_racks_survive_generate(tmp_path):
    write(tmp_path, {"my sheets/é.csv": "Gbps;leaf1;leaf2\r\nleaf1;;12,5\r\n"})
    body = "traffic: {demands: {mine: {matrix: my sheets/é.csv}}, racks: {leaf2: {servers: 3}}}"
    traffic = load_text(tmp_path, body, head=FABRIC_HEAD).intent.traffic
    assert traffic.demands[0].cells == (("leaf1", "leaf2", 12_500_000_000),)
    assert traffic.racks["leaf2"] == Rack(3, 8, 1, 400 * G)
    write(tmp_path / "out", generate_files(str(tmp_path / "lab.yml")))
    assert load_lab(str(tmp_path / "out")).intent.traffic == traffic


def test_limits_come_from_the_step_and_then_its_scenario(tmp_path):
    body = """
load: {min_of_optimum: 95%}
scenarios:
  one:
    load: {max_utilisation: 250%, min_bandwidth: 50%}
    steps: [fail: node spine1, load: {min_bandwidth: 3.2 Tbps}]
"""
    lab = load_text(tmp_path, JOB + body, head=FABRIC_HEAD)
    assert lab.intent.load == LoadLimits(min_of_optimum=0.95)
    assert [step.load for step in lab.scenarios[0].steps] == [LoadLimits(2.5, 0.5), LoadLimits(2.5, 3200 * G)]


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ("{pattern: alltoall}", "job.pattern: 'alltoall' is not allowed; did you mean 'all-to-all'?"),
        ("{pattern: all-to-all, to: leef1}", "job.to: 'leef1' names no endpoint, nor a group with one; did you mean"),
        ("{pattern: all-to-all, rate: 400}", "job.rate: '400' is not a speed"),
        ("{pattern: all-to-all, rate: 1G, total: 2G}", "job.total: give the `rate` of each GPU or the `total`"),
        ("{pattern: all-reduce, to: leaf1}", "job.to: an all-reduce runs among the GPUs in `from`"),
        ("{pattern: incast}", "an incast needs `to`"),
        ("{pattern: region-to-region}", "this lab has no regions"),
        ("{rate: 1G}", "needs either `pattern`"),
        ("{matrix: m.csv, rate: 1G}", "job.rate: a matrix says who sends how much"),
        ("{matrix: m.csv}", "job.matrix: cannot read"),
    ],
)
def test_a_wrong_demand_is_refused_with_its_line(tmp_path, demand, message):
    error = refusal(load_text, tmp_path, f"traffic:\n  demands:\n    job: {demand}\n", head=FABRIC_HEAD)
    assert message in error.cause
    assert error.location.line == 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("load: {max_utilisation: 90%}", "there is no traffic to limit"),
        ("scenarios: {a: {steps: [{fail: node spine1, load: {min_of_optimum: 1%}}]}}", "there is no traffic to limit"),
        (JOB + "load: {max_utilisation: 90}", "'90' is not a share"),
        (JOB + "load: {min_bandwidth: 800}", "write a speed such as 800G, or a share"),
    ],
)
def test_a_limit_that_could_not_be_judged_is_refused(tmp_path, body, message):
    assert message in refusal(load_text, tmp_path, body, head=FABRIC_HEAD).cause
