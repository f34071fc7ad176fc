import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.labfile.load import load_lab
from fabriclab.workflows.run import copies


def count(monkeypatch, *overrides, idle=64, scenarios=6, fitting=99, **options):
    monkeypatch.setattr(copies, "idle_cores", lambda _: idle)
    monkeypatch.setattr(copies, "shortages", lambda *_, copies, **__: ["memory"] * (copies > fitting))
    return copies.worthwhile_copies(load_lab("bag", overrides), BackendOptions(**options), scenarios)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 3),
        ({"scenarios": 100}, 8),
        ({"scenarios": 3}, 1),
        ({"idle": 2}, 2),
        ({"idle": 0}, 1),
        ({"fitting": 5}, 2),
        ({"kernel": "guest"}, 1),
        ({"name": "containerlab"}, 1),
    ],
)
def test_copies_need_scenarios_idle_cores_and_room(monkeypatch, limits, expected):
    assert count(monkeypatch, **limits) == expected


@pytest.mark.parametrize(
    "timed",
    ["budget.convergence=5s", "coverage.minimum=50%", "probes.watch=[{from: west-pod1-leaf1, to: east-pod1-leaf1}]"],
)
def test_a_lab_whose_verdict_rests_on_timing_has_the_machine_to_itself(monkeypatch, timed):
    assert count(monkeypatch, timed) == 1
