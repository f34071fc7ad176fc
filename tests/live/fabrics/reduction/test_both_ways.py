"""A design that is small enough to run whole gives the same verdicts, shares and routes when it is reduced."""

from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_network
from pathlib import Path

import pytest

from fabriclab.analysis.forwarding.forwarding import Forwarding
from fabriclab.backends.base import BackendOptions
from fabriclab.checks.judge import judge
from fabriclab.harness.runner import Runner
from fabriclab.labfile.load import load_lab
from fabriclab.model.result import Severity, Status

LAB = str(Path(__file__).with_name("regions.yml"))
TOLERANCE = 0.02


def both_ways(*overrides, frr=None):
    """The recordings of the whole design and of the reduced one."""

    def run(lab):
        with Runner(lab, BackendOptions(frr=frr), lambda _: None) as runner:
            return runner.run_all(lab.scenarios)

    with ThreadPoolExecutor() as pool:
        whole, reduced = pool.map(run, (load_lab(LAB, (*overrides, "real=null")), load_lab(LAB, overrides)))
    assert not whole.intent.reduction
    assert len(reduced.intent.reduction.stand_in_for) == 7
    return whole, reduced


def records(recording):
    return [recording.baseline, *(step for scenario in recording.scenarios for step in scenario.steps)]


def verdicts(result):
    """A bundle is one next hop, so with one plane left there may be no weights to check."""
    return [
        (
            step.name,
            check.name,
            Status.PASSED
            if (check.name, check.status) == ("ucmp", Status.SKIPPED) and "domain" in step.name
            else check.status,
            [(f.code, f.nodes) for f in check.findings if f.severity != Severity.WARNING],
        )
        for scenario in result.scenarios
        for step in scenario.steps
        for check in step.checks
        if check.name != "reduction"
    ]


def shares(recording, whole, reduced):
    """From each real rack to every rack of the design: what is delivered, and what passes each real router."""
    real = {name for names in reduced.intent.reduction.real.values() for name in names}
    addresses = [str(ip_network(prefix)[1]) for each in whole.intent.endpoints for prefix in each.prefixes]
    found = {}
    for number, record in enumerate(records(recording)):
        forwarding = Forwarding.of(recording.intent, record.snapshot, recording.intent.endpoints)
        for source in real.intersection(each.node for each in whole.intent.endpoints):
            for address in addresses:
                trace = forwarding.trace(source, address)
                passing = {name: trace.nodes.get(name, 0) for name in real} | {"delivered": trace.delivered}
                found |= {(number, source, address, name): share for name, share in passing.items()}
    return found


def routes(recording, reduced):
    """What each real router has from the routers that are stood in for, or from their stand-ins."""
    fabric, reduction = recording.intent.fabric, reduced.intent.reduction
    senders = {*reduction.stand_in_for, *reduction.stand_ins}
    found = {}
    for number, record in enumerate(records(recording)):
        for name in record.snapshot.nodes.keys() - senders:
            ports = {port.interface for port in fabric.ports_of[name] if fabric.peer_of[port].node in senders}
            for prefix, paths in record.snapshot.nodes[name].router.bgp.paths.items():
                if own := [each for each in paths if each.neighbor in ports and "65000:102" not in each.communities]:
                    attributes = {(each.as_path, each.communities, each.origin) for each in own}
                    found[number, name, prefix] = attributes, sum(each.bandwidth for each in own)
    return found


def assert_alike(whole, reduced):
    """Gives the reduced lab's result."""
    result = judge(reduced)
    assert verdicts(result) == verdicts(judge(whole))
    assert shares(reduced, whole, reduced) == pytest.approx(shares(whole, whole, reduced), abs=TOLERANCE)
    assert routes(reduced, reduced) == routes(whole, reduced) != {}
    return result


@pytest.mark.soak
def test_conditional_aggregation_passes_both_ways():
    assert assert_alike(*both_ways()).status is Status.PASSED


def test_static_aggregation_fails_both_ways(other_frr):
    only_lost_pod = "scenarios.faults.steps=[fail: link east-bag1 east-pod1-spine1]"
    result = assert_alike(*both_ways("policy.aggregation.mode=static", only_lost_pod, frr=other_frr))
    failed = {(name, *findings) for _, name, status, findings in verdicts(result) if status is Status.FAILED}
    assert failed == {(name, ("stale-aggregate", ("east-bag1",))) for name in ("black-holes", "aggregation")}
