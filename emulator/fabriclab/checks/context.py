"""What fabriclab's own checks take and return: a step with its shared analyses, and a verdict."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from ..analysis.cabling import Cabling
from ..analysis.convergence import Timeline, loss_timeline, measure
from ..analysis.endpoints import default_intent
from ..analysis.forwarding.anomalies import Anomalies, find_anomalies
from ..analysis.forwarding.forwarding import Forwarding
from ..analysis.forwarding.reachability import DataPlane, Reachability, data_plane
from ..analysis.frr.sessions import Session, sessions
from ..analysis.reference import endpoints_of, intent_of, reference_of
from ..model.intent import Endpoint, Intent
from ..model.load import Load
from ..model.recording import Recording, Snapshot, StepRecord
from ..model.result import Convergence, Finding, SourceLine
from ..model.scenario import Apply, InFlux

_T = TypeVar("_T")


class CannotJudge(Exception):
    """An expectation would pass or fail only because something that it needs is missing. The message says what."""


@dataclass(frozen=True)
class Verdict:
    """What a check found in one step. The judge turns it into a status."""

    checked: int
    """How many things were examined."""
    summary: str
    """How much was checked, or why nothing was."""
    findings: tuple[Finding, ...] = ()
    load: Load | None = None
    """The figures behind the verdict on load."""


@dataclass(frozen=True)
class StepContext:
    """One step, and the analyses that its checks share. Each is made when it is first asked for."""

    recording: Recording
    previous: StepRecord | None
    """None at the baseline, and for a deployed lab that `fabriclab check` looks at."""
    record: StepRecord
    explanation_errors: list[str] = field(default_factory=list, init=False, repr=False, compare=False)
    """Each exception that `explaining` caught, and where it was raised."""
    _verdicts: dict[object, Verdict] = field(default_factory=dict, init=False, repr=False, compare=False)
    _shared: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def shared(self, make: Callable[["StepContext"], _T]) -> _T:
        """An analysis that lives in another module. It is made once for the step."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return cast(_T, self._shared[make])

    def verdict_of(self, check: Callable[["StepContext"], Verdict]) -> Verdict:
        """The check's verdict before waivers. It is cached, so that one check can use another's findings."""
        if check not in self._verdicts:
            self._verdicts[check] = check(self)
        return self._verdicts[check]

    @property
    def intent(self) -> Intent:
        return intent_of(self.recording, self.record)

    @property
    def snapshot(self) -> Snapshot:
        return self.record.snapshot

    @cached_property
    def baseline(self) -> Snapshot:
        return reference_of(self.recording, self.record)

    @property
    def in_flux(self) -> InFlux:
        """What need not work in this step, because a rollout is adding, removing or recabling it."""
        return self.record.step.in_flux or InFlux((), ())

    @property
    def is_baseline(self) -> bool:
        return self.record is self.recording.baseline

    @cached_property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return endpoints_of(self.recording, self.record, self.baseline)

    @cached_property
    def data_plane(self) -> DataPlane:
        return data_plane(self.intent, self.snapshot, self.endpoints)

    @property
    def forwarding(self) -> Forwarding:
        return self.data_plane.forwarding

    @property
    def reachability(self) -> Reachability:
        return self.data_plane.reachability

    @cached_property
    def anomalies(self) -> Anomalies:
        tenancy = default_intent(self.intent, self.baseline).tenancy
        return find_anomalies(self.intent, self.snapshot, self.forwarding, tenancy)

    @cached_property
    def timeline(self) -> Timeline | None:
        return self.replayed()

    def replayed(self, *, any_order: bool = False) -> Timeline | None:
        """None if the step had no action or route events were lost. A partial timeline would understate the loss."""
        transition = self.record.transition
        if self.previous is None or transition is None or transition.lost_events:
            return None
        action, before = self.record.step.action, self.previous.snapshot
        is_altered = isinstance(action, Apply) and action.alteration
        earlier = intent_of(self.recording, self.previous).fabric if is_altered else None
        return loss_timeline(
            self.intent, self.endpoints, before, transition, self.snapshot, earlier, any_order=any_order
        )

    @cached_property
    def convergence(self) -> Convergence | None:
        if self.previous and self.record.transition and self.timeline:
            measures = measure(self.previous.snapshot, self.record.transition, self.timeline.losses)
            return replace(measures, guest=self.recording.environment.guest)
        return None

    @cached_property
    def cabling(self) -> Cabling:
        return Cabling(self.intent.fabric, self.snapshot.conditions)

    @cached_property
    def all_sessions(self) -> list[Session]:
        """Those of every VRF."""
        return sessions(self.intent.fabric, self.snapshot, self.baseline, vrf=None)

    @property
    def sessions(self) -> dict[str, dict[str, Session]]:
        return self.sessions_in("")

    def sessions_in(self, vrf: str) -> dict[str, dict[str, Session]]:
        """One VRF's, by node and neighbour's name. Every node of the fabric has an entry."""
        return self._sessions_by_vrf[vrf]

    def far_end(self, session: Session) -> Session | None:
        """The same session as its peer has it."""
        return (
            self.sessions_in(session.peer_vrf)[session.peer][session.mirror.name]
            if session.peer and session.mirror
            else None
        )

    @cached_property
    def _sessions_by_vrf(self) -> dict[str, dict[str, dict[str, Session]]]:
        by_vrf: dict[str, dict[str, dict[str, Session]]] = defaultdict(
            lambda: {name: {} for name in self.intent.fabric.nodes}
        )
        for session in self.all_sessions:
            by_vrf[session.vrf][session.node][session.neighbor.name] = session
        return by_vrf


@dataclass(frozen=True)
class Cause:
    """A root cause. Symptoms with an equal cause become one finding, so its text must not name a symptom."""

    code: str
    cause: str
    advice: str | None = None
    nodes: tuple[str, ...] = ()
    """The nodes to blame."""
    locations: tuple[SourceLine, ...] = ()
    """The lines to blame. `source_line` makes one from a statement."""


@contextmanager
def explaining(context: StepContext) -> Iterator[None]:
    """Around the search for a cause. A bug in it then costs the cause, and `observation` reports it as an error."""
    try:
        yield
    except Exception as error:
        # The exception's message is left out, since it may quote a config.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        context.explanation_errors.append(f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}")
