"""Mistakes that people make, each on a node named after it, and each named by a finding."""

from fabriclab.checks.judge import judge
from tests.live.cases import findings_of, record, text_of


def culprits(step, check):
    return {(finding.nodes[0], finding.code) for finding in findings_of(step, check)}


def test_mistakes_on_routers(frr):
    (step,) = judge(record("causes/routers/lab.clab.yml", frr)).scenarios[0].steps
    sessions = {
        ("bgpd-off", "daemon-not-running"),
        ("ipv6-off", "ipv6-disabled"),
        ("no-policy", "missing-policy"),
        ("wrong-as", "wrong-as"),
        ("no-router-id", "no-router-id"),
        ("hub", "family-not-negotiated"),
        ("not-loaded", "neighbor-not-configured"),
    }
    undefined = {("undefined-map", "undefined-policy"), ("undefined-list", "undefined-policy")}
    assert culprits(step, "sessions") == sessions
    assert culprits(step, "config") == {
        ("bgpd-off", "daemon-not-running"),
        ("not-loaded", "config-not-loaded"),
        ("same-as", "missing-vrf"),
        *undefined,
    }
    assert culprits(step, "ucmp") == {("shown-bandwidth", "bandwidth-ignored")}
    assert culprits(step, "black-holes") == sessions | undefined | {("healthy", "as-path-loop")}


def test_mistakes_on_hosts_and_in_kernels():
    (step,) = judge(record("causes/hosts/lab.clab.yml")).scenarios[0].steps
    assert culprits(step, "black-holes") == {
        ("edge", "forwarding-off"),
        ("managed", "management-default-route"),
        ("mistyped", "failed-exec"),
        ("strict", "rp-filter"),
    }
    hidden = [each.nodes for each in findings_of(step, "config") if "containerlab deploy" in each.message]
    assert "h2" in hidden[0] and not {"h1", "beyond", "managed"} & set(hidden[0])
    said = " ".join(map(text_of, findings_of(step, "black-holes")))
    assert [phrase for phrase in ("IPv6", "rp_filter", "dev eht1", "eth0") if phrase not in said] == []


def test_a_plain_exist_map_keeps_the_aggregate():
    baseline, scenario = judge(record("causes/exist-map/lab.yml")).scenarios
    lost, restored = scenario.steps
    assert findings_of(baseline.steps[0], "aggregation") == findings_of(restored, "aggregation") == []
    (finding,) = findings_of(lost, "aggregation")
    assert (finding.code, finding.nodes) == ("aggregate-not-withdrawn", ("bag",))
    assert "exist-map PODS" in finding.advice


def test_real_speeds_overflow_although_the_weights_come_out_right(other_frr):
    """FRR 8.4 rejects such values outright. The extended community holds them."""
    (step,) = judge(record("causes/real-speeds/lab.clab.yml", other_frr)).scenarios[0].steps
    assert [(finding.code, finding.nodes) for finding in findings_of(step, "ucmp")] == [
        ("bandwidth-overflow", ("origin", "lucky"))
    ]
