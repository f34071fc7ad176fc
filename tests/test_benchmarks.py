import pytest

from benchmarks.__main__ import cells
from benchmarks.measuring import Row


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
