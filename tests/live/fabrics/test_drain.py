"""What the timeline shows of taking a BAG plane out of service, gently and not."""

import pytest

from fabriclab.backends.base import BackendOptions
from fabriclab.checks import convergence
from fabriclab.checks.context import StepContext
from fabriclab.harness.client import SupervisorClient
from fabriclab.labfile.load import load_lab
from fabriclab.model.expectation import Budget
from fabriclab.model.scenario import Drain, Fail, Restore, StepSpec, Target

PLANE = Target("domain", ("east-plane1",))


@pytest.fixture(scope="module")
def lab():
    with SupervisorClient.start(load_lab("bag"), BackendOptions()) as lab:
        yield lab


def perform(lab, action):
    previous = lab.perform(StepSpec("restore", Restore()))
    record = lab.perform(StepSpec("out of service", action, budget=Budget(loss_ms=0)))
    assert not previous.unsettled + record.unsettled
    return StepContext(lab.recording(), previous, record)


def share_through_plane(context):
    return context.forwarding.trace("west-pod1-leaf1", "10.1.1.70").nodes.get("east-bag1", 0)


def test_draining_a_plane_loses_nothing(lab):
    context = perform(lab, Drain(PLANE))
    assert share_through_plane(context) == 0
    assert context.convergence.routes > 0
    assert context.convergence.losses == ()
    assert convergence.check(context).findings == ()


def test_powering_a_plane_off_loses_something(lab):
    context = perform(lab, Fail(PLANE))
    assert context.reachability.undelivered == ()
    assert context.convergence.loss_ms > 0
    assert any("west-pod1-leaf1" in loss.sources and "west-bag1" in loss.nodes for loss in context.convergence.losses)
    assert convergence.check(context).findings
