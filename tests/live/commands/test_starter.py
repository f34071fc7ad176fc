from fabriclab.checks.judge import judge
from fabriclab.labfile.starter import example_lab, write_new
from tests.live.cases import record


def test_the_starter_lab_passes(tmp_path):
    write_new(example_lab("starter"), tmp_path)
    result = judge(record(tmp_path / "lab.yml"))
    assert [scenario.status for scenario in result.scenarios] == ["passed"] * 3
