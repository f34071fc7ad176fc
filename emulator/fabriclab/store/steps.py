"""A recording's file, laid out so that a query decodes only the step and the BGP paths that it looks at.

The members of the file, joined, are the recording as one JSON document. Each step starts a member, and each router's
BGP table is one. Those tables are nine tenths of a recording.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import cast

from ..common.codec import decode, encode
from ..common.forks import spread
from ..model.bgp import BgpPath
from ..model.recording import NodeState, Recording, Snapshot, StepRecord
from ..model.scenario import StepSpec
from .members import Member, members_of, pack, pack_members

# A member's label is one of these. Two of them are followed by a name.
_OUTLINE, _STEP, _TABLE, _REST_OF_STEP = "o", "s", "t", "r"

_Paths = tuple[BgpPath, ...]
_Table = dict[str, _Paths]
_NO_STEP = StepRecord(StepSpec(""), Snapshot({}))
_NO_TABLE: _Table = {"\0": ()}
_NEXT_PREFIX = re.compile(rb'\],"([^"/]*/\d+)":\[')  # No field of a path has a slash in its name.

Guard = Callable[[], AbstractContextManager[None]]
"""Turns what goes wrong while a damaged file is read into an error for the user."""


def records_of(recording: Recording) -> list[StepRecord]:
    return [recording.baseline, *(record for each in recording.scenarios for record in each.steps)]


def pack_steps(recording: Recording) -> bytes:
    """It encodes the whole with placeholders, cuts the text at those, and puts the parts in between."""
    scenarios = (replace(each, steps=(_NO_STEP,) * len(each.steps)) for each in recording.scenarios)
    first, *rest = encode(replace(recording, baseline=_NO_STEP, scenarios=tuple(scenarios))).split(encode(_NO_STEP))
    members = [(_OUTLINE, pack(first))]
    for record, after in zip(records_of(recording), rest, strict=True):
        members += [*_members_for(record), (_OUTLINE, pack(after))]
    return pack_members(members)


def _members_for(record: StepRecord) -> Iterator[tuple[str, bytes]]:
    routers = ((name, state.router) for name, state in record.snapshot.nodes.items())
    tables = {name: router.bgp.paths for name, router in routers if router and router.bgp}
    first, *rest = encode(_with_tables(record, dict.fromkeys(tables, _NO_TABLE))).split(encode(_NO_TABLE, _Table))
    yield _STEP + record.step.name, pack(first)
    parts = list(zip(tables.values(), rest, strict=True))
    packed = spread(lambda part: (pack(encode(part[0], _Table)), pack(part[1])), parts)
    for name, (table, after) in zip(tables, packed, strict=True):
        yield _TABLE + name, table
        yield _REST_OF_STEP, after


def _with_tables(record: StepRecord, tables: Mapping[str, _Table]) -> StepRecord:
    def filled(name: str, state: NodeState) -> NodeState:
        if not (state.router and state.router.bgp):
            return state
        return replace(state, router=replace(state.router, bgp=replace(state.router.bgp, paths=tables[name])))

    nodes = {name: filled(name, state) for name, state in record.snapshot.nodes.items()}
    return replace(record, snapshot=replace(record.snapshot, nodes=nodes))


def step_members(file: bytes) -> list[Member] | None:
    """None if the file is not laid out in this way, and so must be read whole."""
    members = members_of(file)
    return members if members and members[0].label == _OUTLINE else None


def outline_text(members: Sequence[Member]) -> bytes:
    """The recording as JSON, in which each step has only its name."""
    return b"".join(
        each.content() if each.label == _OUTLINE else encode(replace(_NO_STEP, step=StepSpec(each.label[1:])))
        for each in members
        if each.label.startswith((_OUTLINE, _STEP))
    )


def read_step(members: Sequence[Member], position: int, guard: Guard) -> StepRecord:
    """Steps count from 0, the baseline."""
    bounds = [number for number, each in enumerate(members) if each.label == _OUTLINE]
    own = members[bounds[position] + 1 : bounds[position + 1]]
    tables = {each.label[1:]: _LazyTable(each, guard) for each in own if each.label.startswith(_TABLE)}
    with guard():
        record = decode(StepRecord, b"".join(b"{}" if each.label[:1] == _TABLE else each.content() for each in own))
    return _with_tables(record, cast("Mapping[str, _Table]", tables))


class _LazyTable(Mapping[str, _Paths]):
    """A router's BGP table. It is unpacked when it is first used, and a prefix is decoded when it is looked up."""

    def __init__(self, member: Member, guard: Guard) -> None:
        self._member, self._guard = member, guard
        self._decoded: _Table = {}

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        with self._guard():
            _, *parts = _NEXT_PREFIX.split(b"]," + self._member.content()[1:-2])
        return dict(zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True))

    def __getitem__(self, prefix: str) -> _Paths:
        if prefix not in self._decoded:
            text = self._texts[prefix]
            with self._guard():
                self._decoded[prefix] = decode(_Paths, b"[" + text + b"]")
        return self._decoded[prefix]

    def __contains__(self, prefix: object) -> bool:
        return prefix in self._texts

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)
