"""A sweep with symmetry finds every failure that breaks a standing rule."""

from tests.live.cli import document
from tests.live.workflows.test_sweep import SOUND, counts, verdicts

RULES = """
expect:
  - route: {at: spine2, prefix: 10.0.3.0/24, always: true}
  - route: {at: "leaf*", prefix: 10.0.0.0/8 ge 24 le 24, learned: true, min_next_hops: 1, always: true}
  - advertised: {from: "leaf*", to: "spine*", prefix: 10.0.0.0/8 le 24, max_as_path_length: 3, always: true}
  - not_advertised: {from: "*", to: "*", prefix: 192.0.2.0/24 le 32, always: true}
  - reachable: {from: "leaf*", to: "leaf*", always: true}
"""


def test_an_inferred_failure_hides_no_broken_rule(tmp_path):
    (lab := tmp_path / "lab.yml").write_text(SOUND + RULES)
    inferred, whole = (document("sweep", lab, *words, status=1) for words in ((), ("--no-symmetry",)))
    assert counts(inferred)[1] > 0
    assert verdicts(inferred) == verdicts(whole)
    assert [each["name"] for each in whole["scenarios"] if each["status"] != "passed"] == [
        "link leaf3:eth2 spine2:eth3"
    ]
