import json

from fabriclab.checks.judge import judge
from fabriclab.model.load import Hashing
from fabriclab.reports.json_result import result_json
from fabriclab.reports.views import result_view
from tests.builders import recording
from tests.load_builders import diamond
from tests.reports.results import on_screen


def result():
    net = diamond((800, 400), collisions=Hashing(8, trials=10))
    after = net.copy().cut("leaf1:spine1").converge()
    return judge(recording(net.intent(), net.record(), after.record(name="cut"), net.record(name="back")))


def test_json_has_every_link_of_every_step_and_a_scenarios_worst():
    baseline, scenario = json.loads(json.dumps(result_json(result())))["scenarios"]
    load = baseline["load"]
    busiest = {"from": "leaf1:spine2", "to": "spine2:leaf1", "capacity_gbps": 400, "load_gbps": 200, "utilisation": 0.5}
    assert load["bottleneck"] == load["links"][0] == busiest
    assert [load[key] for key in ("throughput_gbps", "optimum_gbps", "ecmp_gbps")] == [800, 1200, 800]
    assert (load["shortfalls"][0]["code"], load["collisions"]["trials"]) == ("equal-weights", 10)
    assert [(len(step["load"]["links"]), step["load"]["slowdown"]) for step in scenario["steps"]] == [(6, 2), (8, 1)]
    cut = scenario["steps"][0]["load"]["collisions"]
    assert (load["collisions"]["pinned"]["most"], load["collisions"]["sprayed"]["link"]) == (
        0.5,
        "leaf1:spine2 > spine2:leaf1",
    )
    assert (cut["median"], cut["pinned"]["median"], cut["pinned"]["moved"]) == (1, 1, 4)
    assert scenario["load"] == scenario["steps"][0]["load"]


def test_the_terminal_shows_the_figures_and_says_what_model_they_come_from():
    assert "Slowdown" not in on_screen(result_view(result()))
    text = " ".join(on_screen(result_view(result()), verbose=True).split())
    assert "50% 800G 66.7% 800G 1.00x scenario 1: cut 100% 400G 100% 400G 2.00x A fluid model, with no queues" in text
    assert "bottleneck leaf1:spine2 > spine2:leaf1: 200G on 400G" in text
    assert "collisions 8 queue pairs a GPU, 10 trials hashed worst link least" in text
    assert "pinned worst link 50%, on leaf1:spine2 > spine2:leaf1 sprayed worst link 50%" in text
    assert "50% 50% 0 scenario 1: cut 100% 100% 100% 4 The worst link's utilisation" in text
