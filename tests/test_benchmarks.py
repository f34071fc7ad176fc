import pytest

from benchmarks.__main__ import BENCHMARKS, cells, main
from benchmarks.measuring import Row
from fabriclab.model.errors import FabriclabError


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (Row("deploy", 6.0, "s", "bare", 4.0, 1.5), ["6.00 s", "bare: 4.00 s", "1.50", "1.5", "met"]),
        (Row("deploy", 6.2, "s", "bare", 4.0, 1.5), ["6.20 s", "bare: 4.00 s", "1.55", "1.5", "**missed**"]),
        (Row("lost", 2, "", "limit", 0), ["2", "limit: 0", "", "0", "**missed**"]),
        (Row("peer", None, "s", "needs root", target=0.5), ["", "needs root", "", "0.5", "not run"]),
    ],
)
def test_a_row_shows_its_ratio_and_whether_it_met_its_target(row, expected):
    assert cells(row)[1:] == expected


def test_a_lab_that_cannot_start_is_not_taken_for_a_missed_target(monkeypatch, capsys):
    def refused():
        raise FabriclabError("memory: the lab needs more")

    monkeypatch.setitem(BENCHMARKS, "cycle", refused)
    monkeypatch.setattr("sys.argv", ["benchmarks", "cycle"])
    monkeypatch.setattr("benchmarks.__main__.machine", str)
    monkeypatch.setattr("compileall.compile_dir", lambda *_, **__: None)
    assert main() == 2
    assert "| cycle |  | it failed |" in capsys.readouterr().out
