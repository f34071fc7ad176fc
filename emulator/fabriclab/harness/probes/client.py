"""Probing a lab, and adding the results to a step's record."""

import pickle
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO, Self

from ...analysis.endpoints import endpoints
from ...analysis.probes import forwarded_bursts, full_size_bursts, small_bursts, watched_routes
from ...model.errors import FabriclabError
from ...model.packets import Burst, BurstResult, PacketRecord, StreamResult
from ...model.recording import Recording, Snapshot, StepRecord
from ...model.scenario import StepSpec
from ..client import SupervisorClient
from .tool import ProbeRequest, start_tool


class ProbeClient:
    """Talks to the process that sends probes inside the lab. That process starts when it is first needed."""

    def __init__(self, live: SupervisorClient, recording: Recording) -> None:
        self._live, self._intent = live, recording.intent
        self._endpoints = endpoints(recording.intent, recording.baseline.snapshot)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for pipe in self.__dict__.pop("_pipes", ()):
            pipe.close()

    def perform(self, step: StepSpec, before: Snapshot) -> StepRecord:
        """Perform a step while packets flow between the watched pairs, and then probe the settled lab."""
        routes = watched_routes(self._intent, self._endpoints, before) if step.action else ()
        if not routes:
            return self.probe(self._live.perform(step))
        self._ask(ProbeRequest(watch=routes))
        try:
            record = self._live.perform(step)
        except BaseException:
            self.close()
            raise
        return self.probe(record, self._ask(ProbeRequest()).streams)

    def probe(self, record: StepRecord, streams: tuple[StreamResult, ...] = ()) -> StepRecord:
        if record.unsettled or not self._intent.probing.flows:
            return record
        small = self.send(small_bursts(self._intent, self._endpoints, record.snapshot))
        full_size = self.send(full_size_bursts(self._intent, record.snapshot, small))
        forwarded = self.send(forwarded_bursts(self._intent, record.snapshot, small))
        return replace(record, packets=PacketRecord(small + full_size, streams, forwarded))

    def send(self, bursts: tuple[Burst, ...]) -> tuple[BurstResult, ...]:
        return self._ask(ProbeRequest(bursts)).bursts if bursts else ()

    @cached_property
    def _pipes(self) -> tuple[BinaryIO, BinaryIO]:
        return start_tool(self._live, f"{__package__}.sender", [str(self._intent.fabric.path_delay_ms / 1000)])

    def _ask(self, request: ProbeRequest) -> PacketRecord:
        requests, answers = self._pipes
        try:
            requests.write(pickle.dumps(request))
            record: PacketRecord = pickle.load(answers)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            raise FabriclabError("the process that sends probe packets ended; its error is above") from error
        return record
