"""Probing a lab, and adding the results to a step's record."""

import pickle
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import BinaryIO, Self

from ...analysis.endpoints import endpoints
from ...analysis.probes import forwarded_bursts, full_size_bursts, small_bursts, watched_routes
from ...analysis.reference import endpoints_of, intent_of, reference_of
from ...model.errors import FabriclabError
from ...model.kernel import MAIN_TABLE, KernelState, RouteTable, vrf_of
from ...model.packets import Burst, BurstResult, PacketRecord, ProbePair, StreamResult
from ...model.recording import Recording, Snapshot, StepRecord
from ...model.scenario import StepSpec
from ..client import SupervisorClient
from .tool import ProbeRequest, start_tool


class ProbeClient:
    """Talks to the process that sends probes inside the lab. That process starts when it is first needed."""

    def __init__(self, live: SupervisorClient, recording: Recording) -> None:
        self._live, self._recording, self._intent = live, recording, recording.intent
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
        watching = self._intent
        if step.in_flux and step.intent:
            watching = replace(watching, probing=step.intent.probing)
        routes = watched_routes(watching, self._endpoints, before) if step.action else ()
        if not routes:
            return self.probe(self._live.perform(step))
        self._ask(ProbeRequest(watch=routes, entrances=_entrances(routes, before)))
        try:
            record = self._live.perform(step)
        except BaseException:
            self.close()
            raise
        return self.probe(record, self._ask(ProbeRequest()).streams)

    def probe(self, record: StepRecord, streams: tuple[StreamResult, ...] = ()) -> StepRecord:
        self._follow(record)
        if record.unsettled or not self._intent.probing.flows:
            return record
        bursts = small_bursts(self._intent, self._endpoints, record.snapshot)
        small = self.send(bursts, record.snapshot, first_of_step=True)
        full_size = self.send(full_size_bursts(self._intent, record.snapshot, small), record.snapshot)
        forwarded = self.send(forwarded_bursts(self._intent, record.snapshot, small), record.snapshot)
        return replace(record, packets=PacketRecord(small + full_size, streams, forwarded))

    def _follow(self, record: StepRecord) -> None:
        """In a rollout that alters the lab, each step has a fabric and endpoints of its own."""
        step, recording = record.step, self._recording
        if step.in_flux or record.snapshot.conditions.altered or self._intent is not recording.intent:
            self._intent = intent_of(recording, record)
            self._endpoints = endpoints_of(recording, record, reference_of(recording, record))

    def send(
        self, bursts: tuple[Burst, ...], snapshot: Snapshot, first_of_step: bool = False
    ) -> tuple[BurstResult, ...]:
        if not bursts:
            return ()
        interfaces = (each for node in snapshot.nodes.values() for each in node.kernel.interfaces.values())
        switched = any(each.master or each.parent or each.vxlan for each in interfaces)
        entrances = _entrances((burst.route for burst in bursts), snapshot)
        return self._ask(
            ProbeRequest(bursts, entrances=entrances, switched=switched, first_of_step=first_of_step)
        ).bursts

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


def _entrances(routes: Iterable[ProbePair], snapshot: Snapshot) -> dict[ProbePair, frozenset[str]]:
    found, known = {}, dict[tuple[str, str, str], frozenset[str]]()
    for route in routes:
        node = snapshot.nodes.get(route.destination)
        if node and not route.listening and node.kernel.vrfs:
            if (key := (route.destination, route.vrf, route.address)) not in known:
                known[key] = _interfaces_into(node.kernel, route.vrf, route.address)
            found[route] = known[key]
    return found


def _interfaces_into(kernel: KernelState, vrf: str, address: str) -> frozenset[str]:
    """The interfaces of a VRF, and those of the VRFs that leak packets for this address into it."""
    vrfs, target = {vrf}, ip_address(address)
    for name, number in {"": MAIN_TABLE, **kernel.vrfs}.items():
        table = kernel.tables.get(number, RouteTable())
        leaks = {
            index
            for index, group in enumerate(table.groups)
            if name != vrf and any(vrf_of(kernel.interfaces, hop.interface) == vrf for hop in group.hops)
        }
        listed = zip(table.prefixes, table.group_indexes, strict=True)
        if leaks and any(index in leaks and target in ip_network(prefix) for prefix, index in listed):
            vrfs.add(name)
    return frozenset(name for name in kernel.interfaces if vrf_of(kernel.interfaces, name) in vrfs)
