"""A lab that follows a script in place of routers, for testing what a sweep runs, stores and infers."""

from dataclasses import replace
from unittest.mock import patch

from fabriclab.backends.base import BackendOptions
from fabriclab.checks.registry import load_checks
from fabriclab.model.kernel import MAIN_TABLE
from fabriclab.model.lab import LabSpec
from fabriclab.model.packets import Probing
from fabriclab.model.recording import RouteEvent
from fabriclab.model.scenario import Fail
from fabriclab.model.topology import NodeSpec, Topology
from fabriclab.workflows.sweep.workflow import sweep_lab
from tests.builders import Story, clos, recording


class Script:
    """Two leaves and two spines. `after` maps `TARGET` or `restore TARGET` to a function of the converged `Net`."""

    def __init__(self, after=None, starting=lambda number: (), gaps=None):
        """`starting` gives what is unsettled in each copy that starts.

        `gaps` has the keys of `after`, and for how many milliseconds leaf1 has no route to leaf2 in that step.
        """
        self.gaps = gaps or {}
        self.net, self.after, self.starting = clos(probing=Probing(flows=0)), after or {}, starting
        graph = self.net.fabric
        nodes = {name: NodeSpec(name, node.kind) for name, node in graph.nodes.items()}
        self.lab = LabSpec("lab", Topology("lab", nodes, graph.links), self.net.intent())
        self.copies, self.failed = [], []

    def sweep(self, checks=(), **options):
        with patch("fabriclab.harness.runner.SupervisorClient.start", self._start):
            self.baseline, result = sweep_lab(
                self.lab, BackendOptions(), lambda _: None, load_checks(checks), **{"jobs": 1} | options
            )
        return result

    def _start(self, *_, **__):
        self.copies.append(_Copy(self, self.starting(len(self.copies))))
        return self.copies[-1]


class _Copy:
    def __init__(self, script, unsettled):
        self.script, self.unsettled, self.net, self.destroyed = script, unsettled, script.net.copy(), False

    def recording(self):
        return recording(self.script.lab.intent, self.script.net.record(name="baseline", unsettled=self.unsettled))

    def perform(self, step):
        assert not self.destroyed
        story = Story(self.net)
        if isinstance(step.action, Fail):
            target = step.action.target
            (self.net.cut if target.kind == "link" else self.net.power_off)(target.names[0]).converge()
            self.moment = str(target)
            self.script.failed.append(self.moment)
        else:
            vars(self.net).update(vars(self.script.net.copy()))
            self.moment = f"restore {self.moment}"
        self.script.after.get(self.moment, lambda _: None)(self.net)
        return replace(self.net.record(self._transition(story) if self.script.gaps else None), step=step)

    def _transition(self, story):
        transition = story.at(0).context().record.transition
        if not (gap := self.script.gaps.get(self.moment)):
            return transition
        groups = (self.net.routes["leaf1"][MAIN_TABLE, "10.1.2.0/24", 0],)
        times = (transition.started + milliseconds * 10**6 for milliseconds in (5, 5 + gap))
        events = (
            RouteEvent(time, "leaf1", MAIN_TABLE, "10.1.2.0/24", each)
            for time, each in zip(times, ((), groups), strict=True)
        )
        return replace(transition, events=(*transition.events, *events))

    def destroy(self, *_):
        self.destroyed = True

    __exit__ = destroy


def black_hole(net):
    net.route("spine2", "10.1.2.0/24", type="blackhole")


def raising(error):
    def act(_):
        raise error

    return act
