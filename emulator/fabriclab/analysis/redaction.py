"""Removes the secrets from a lab and its records, and computes digests of its inputs that give no secret away.

The supervisor redacts each record before handing it over, so checks, reports and stored files never see a secret.
Files that an older release stored with their secrets are redacted when they are read.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from hashlib import sha256

from ..common.codec import encode
from ..common.secrets import (
    HIDDEN,
    fingerprinted,
    has_hidden,
    hide_quoted,
    hide_secrets,
    is_remark,
    is_worth_seeking,
    secrets_in,
)
from ..model.bgp import BgpState
from ..model.coverage import PolicyCounters
from ..model.errors import Origin
from ..model.intent import Intent, Waiver
from ..model.lab import LabSpec
from ..model.recording import NodeState, Problem, Recording, RouterState, StepRecord, Uninstalled
from ..model.scenario import Apply, DeviceChange, StepSpec
from ..model.topology import NodeFile, NodeSpec, Topology

# An interface, an address, a number or a path: no secret, and what explains why a command failed.
_PLAIN_VALUE = re.compile(r".{0,5}|[\d.]+(/\d+)?|[0-9a-f]*:[0-9a-f:]*(/\d+)?|(/[\w.-]+)+")
_ONE_WORD = re.compile(r"\s*([^\s=!#]+)\s*")
_REMARK = re.compile(r"^[ \t]*(?:[!#]|(?:neighbor \S+ )?description ).+", re.MULTILINE)


class Redactor:
    """Remembers each secret that it has seen, because a log or an error may repeat one without its keyword."""

    def __init__(self, lab: LabSpec | None = None) -> None:
        self._known: set[str] = set()
        self._read: set[str] = set()
        self._rejected: dict[str, frozenset[int]] = {}
        """The lines of each config that FRR rejected. Counters quote a config after it has been replaced."""
        self._pattern = _any_of(())
        self._config = cache(self._hide_config)
        nodes = lab.topology.all_specs if lab else []
        self._names = {node.name for node in nodes}
        self._possible = _any_of({value for node in nodes for value in _possible_secrets(node)} - self._names)
        self._learn(_lab_texts(lab) if lab else ())

    def lab(self, lab: LabSpec) -> LabSpec:
        """The lab without its secrets, for computing digests. It cannot be run."""
        return replace(
            lab,
            topology=self._topology(lab.topology),
            intent=self._intent(lab.intent),
            scenarios=tuple(replace(each, steps=tuple(map(self._step, each.steps))) for each in lab.scenarios),
            notes=tuple(map(self._problem, lab.notes)),
            later_notes=tuple(map(self._problem, lab.later_notes)),
        )

    def _topology(self, topology: Topology) -> Topology:
        nodes = {name: self._node(node) for name, node in topology.nodes.items()}
        if setup := topology.setup:
            setup = replace(setup, files={name: self._file(file) for name, file in setup.inputs.items()})
        return replace(topology, nodes=nodes, setup=setup, later=topology.later and self._topology(topology.later))

    def recording(self, recording: Recording) -> Recording:
        records = recording.baseline, *(record for each in recording.scenarios for record in each.steps)
        self._learn(text for record in records for text in _record_texts(record))
        scenarios = (
            replace(each, steps=tuple(map(self.record, each.steps)), error=each.error and self.message(each.error))
            for each in recording.scenarios
        )
        return replace(
            recording,
            intent=self._intent(recording.intent),
            baseline=self.record(recording.baseline),
            scenarios=tuple(scenarios),
            notes=tuple(map(self._problem, recording.notes)),
            later_notes=tuple(map(self._problem, recording.later_notes)),
        )

    def record(self, record: StepRecord) -> StepRecord:
        self._learn(_record_texts(record))
        snapshot = replace(
            record.snapshot,
            nodes={name: self._state(state) for name, state in record.snapshot.nodes.items()},
            unobserved={name: self.message(cause) for name, cause in record.snapshot.unobserved.items()},
            deaths={name: self._output(log) for name, log in record.snapshot.deaths.items()},
        )
        return replace(
            record,
            step=self._step(record.step),
            snapshot=snapshot,
            unsettled=tuple(replace(each, description=self.message(each.description)) for each in record.unsettled),
            fresh_boot=record.fresh_boot and self.record(record.fresh_boot),
            counters=record.counters and self._counters(record.counters),
        )

    def expect(self, step: StepSpec) -> None:
        """Learns a step's secrets before it is performed, because an error may quote its configs."""
        self._learn(map(_text, _applied(step)))

    def message(self, text: str) -> str:
        return self._without_known(hide_quoted(text))

    def _learn(self, texts: Iterable[str]) -> None:
        unread = set(texts) - self._read
        self._read |= unread
        if new := {secret for text in unread for secret in secrets_in(text)} - self._known - self._names:
            self._known |= new
            self._pattern = _any_of(self._known)

    def _without_known(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text)

    def _line(self, text: str) -> str:
        return self._without_known(hide_secrets(text))

    def _output(self, text: str) -> str:
        """Hides secrets in the output of a program, which may also repeat the node's environment and files."""
        return self._possible.sub(HIDDEN, self._line(text))

    def _hide_config(self, text: str, rejected: frozenset[int] = frozenset()) -> str:
        """Hides a config's secrets. In a line that FRR accepted, other words stay even if they equal a password."""
        hidden = hide_secrets(text, comparable=True)
        if not self._known or not (rejected or _REMARK.search(hidden)):
            return hidden
        return "\n".join(
            self._without_known(line) if number in rejected or is_remark(line) else line
            for number, line in enumerate(hidden.split("\n"), start=1)
        )

    def _origins(self, origins: tuple[Origin, ...], rejected: Collection[int] = ()) -> tuple[Origin, ...]:
        """A dialect hides what follows a keyword. As in a config, a remark or a rejected line may repeat a secret."""
        if not self._known:
            return origins
        return tuple(
            self._origin(each) if number in rejected or "description" in each.text or is_remark(each.text) else each
            for number, each in enumerate(origins, start=1)
        )

    def _origin(self, origin: Origin) -> Origin:
        return replace(origin, text=self._without_known(origin.text))

    def _state(self, state: NodeState) -> NodeState:
        router = state.router
        if router:
            places = (each.location for each in state.problems if each.kind == "rejected-line")
            rejected = frozenset(place.line for place in places if place and place.line)
            if rejected:
                self._rejected[router.config] = rejected
            origins = self._origins(router.origins, rejected)
            router = replace(router, config=self._config(router.config, rejected), origins=origins)
            router = self._logs(router)
        commands, rules = (
            tuple(replace(line, command=self._line(line.command)) for line in lines)
            for lines in (state.exec, state.firewall_lines)
        )
        problems = tuple(map(self._problem, state.problems))
        return replace(state, router=router, problems=problems, exec=commands, firewall_lines=rules)

    def _logs(self, router: RouterState) -> RouterState:
        return replace(
            router,
            uninstalled=self._uninstalled(router.uninstalled),
            bgp=router.bgp and self._bgp(router.bgp),
            vrf_bgp={vrf: self._bgp(each) for vrf, each in router.vrf_bgp.items()},
            vrf_routing={
                vrf: replace(each, uninstalled=self._uninstalled(each.uninstalled))
                for vrf, each in router.vrf_routing.items()
            },
        )

    def _uninstalled(self, routes: Uninstalled | None) -> Uninstalled | None:
        return replace(routes, error=self._output(routes.error)) if routes and routes.error else routes

    def _bgp(self, bgp: BgpState) -> BgpState:
        if not any(each.last_log for each in bgp.neighbors):
            return bgp
        neighbors = tuple(replace(each, last_log=self._output(each.last_log)) for each in bgp.neighbors)
        return replace(bgp, neighbors=neighbors)

    def _counters(self, counters: PolicyCounters) -> PolicyCounters:
        configs = (
            replace(
                each,
                config=each.config and self._earlier_config(each.config),
                origins=tuple(map(self._origin, each.origins)) if self._known else each.origins,
            )
            for each in counters.configs
        )
        return replace(counters, configs=tuple(configs))

    def _earlier_config(self, text: str) -> str:
        return self._config(text, self._rejected.get(text, frozenset()))

    def _problem(self, problem: Problem) -> Problem:
        cause = self._output(problem.cause) if problem.kind == "failed-exec" else self.message(problem.cause)
        text = self._line(problem.text) if problem.node else self.message(problem.text)
        origin = problem.origin and self._origin(problem.origin)
        setting = self._without_known(problem.setting)
        return replace(problem, cause=cause, text=text, origin=origin, setting=setting)

    def _intent(self, intent: Intent) -> Intent:
        waivers = tuple(map(self._waiver, intent.waivers))
        return intent if waivers == intent.waivers else replace(intent, waivers=waivers)

    def _waiver(self, waiver: Waiver) -> Waiver:
        """Hides the waiver's pattern in the same way as the config line, so that it still matches. Wildcards stay."""
        line = waiver.line
        if line and hide_secrets(line).replace(HIDDEN, "*") != line:
            line = hide_secrets(line)
        return replace(waiver, reason=self.message(waiver.reason), line=line and self._without_known(line))

    def _step(self, step: StepSpec) -> StepSpec:
        action = step.action
        if isinstance(action, Apply):
            action = replace(action, configs={name: self._file(file) for name, file in action.configs.items()})
            if change := action.alteration:
                devices = {name: self._devices(each) for name, each in change.devices.items()}
                action = replace(action, alteration=replace(change, devices=devices))
        return replace(step, action=action, intent=step.intent and self._intent(step.intent))

    def _devices(self, change: DeviceChange) -> DeviceChange:
        """The lines in force are left out. They may be any command, and the snapshot has those that matter."""
        do = tuple(replace(line, command=self._line(line.command)) for line in change.do)
        return replace(change, undo=tuple(map(self._line, change.undo)), do=do, lines=())

    def _file(self, file: NodeFile) -> NodeFile:
        text = _text(file)
        hidden = fingerprinted(text) if _ONE_WORD.fullmatch(text) else self._without_known(self._config(text))
        if file.origins:
            file = replace(file, origins=tuple(map(self._origin, file.origins)))
        return file if hidden == text else replace(file, content=hidden.encode())

    def _node(self, node: NodeSpec) -> NodeSpec:
        secret = set(_possible_secrets(node))
        return replace(
            node,
            files={path: self._file(file) for path, file in node.files.items()},
            exec=tuple(replace(line, command=hide_secrets(line.command, comparable=True)) for line in node.exec),
            env={name: fingerprinted(value) if value in secret else value for name, value in node.env.items()},
        )


def _text(file: NodeFile) -> str:
    return file.content.decode(errors="replace")


def _applied(step: StepSpec) -> Iterable[NodeFile]:
    return step.action.configs.values() if isinstance(step.action, Apply) else ()


def _lab_texts(lab: LabSpec) -> Iterator[str]:
    if setup := lab.topology.setup:
        yield from map(_text, setup.inputs.values())
    for node in lab.topology.all_specs:
        yield from map(_text, node.files.values())
        yield from (line.command for line in node.exec)
        yield from (f"{name}: {value}" for name, value in node.env.items())
    yield from (_text(file) for each in lab.scenarios for step in each.steps for file in _applied(step))


def _record_texts(record: StepRecord) -> Iterator[str]:
    yield from map(_text, _applied(record.step))
    yield from (each.config for each in record.counters.configs if each.config) if record.counters else ()
    if record.fresh_boot:
        yield from _record_texts(record.fresh_boot)
    for state in record.snapshot.nodes.values():
        yield from (problem.text for problem in state.problems)
        if state.router:
            yield state.router.config


def _any_of(words: Iterable[str]) -> re.Pattern[str]:
    longest_first = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])")


def _possible_secrets(node: NodeSpec) -> Iterator[str]:
    """Values that may be secrets although no keyword says so: environment variables, and files of one word."""
    for name, value in node.env.items():
        is_named_so = hide_secrets(f"{name}={value}") != f"{name}={value}"
        if value and (is_named_so or not _PLAIN_VALUE.fullmatch(value)):
            yield value
    words = (_ONE_WORD.fullmatch(_text(file)) for file in node.files.values())
    yield from (word[1] for word in words if word and is_worth_seeking(word[1]))


_WHOLE = "the whole lab"
_TRANSLATED = ", as translated"
_REDACTED = ", without its secrets"


def input_digests(lab: LabSpec) -> dict[str, str]:
    """The first entry covers the whole lab as it was read. A node's file has the digest that `sha256sum` gives.

    With the other lines of a file at hand, its digest would confirm a guessed password. So secrets are hidden first.
    """
    redacted = Redactor(lab).lab(lab)
    files = {
        file.source
        + _TRANSLATED * bool(file.origins)
        + ("" if file == lab.topology.nodes[name].files[path] else _REDACTED): file.content
        for name, node in redacted.topology.nodes.items()
        for path, file in node.files.items()
        if file.origins or not node.system
    }
    contents = {_WHOLE + _REDACTED: encode(redacted), **dict(sorted(files.items()))}
    return {name: sha256(content).hexdigest() for name, content in contents.items()}


def safe_inputs(recording: Recording) -> dict[str, str]:
    """The recording's input digests, or none if an older release computed them with the secrets in place."""
    if _WHOLE not in recording.inputs:
        return recording.inputs
    records = recording.baseline, *(record for each in recording.scenarios for record in each.steps)
    states = [state for record in records for state in record.snapshot.nodes.values()]
    texts = {state.router.config for state in states if state.router}
    texts.update(problem.text for state in states for problem in state.problems)
    return {} if any(map(has_hidden, texts)) else recording.inputs
