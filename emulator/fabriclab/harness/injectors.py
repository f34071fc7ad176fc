"""Changing what a running lab's ExaBGP nodes announce."""

import json
import socket
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from ..analysis.targets import require_known
from ..backends.base import RunningNode
from ..backends.pace import SLOWDOWN
from ..model.errors import FabriclabError
from ..model.intent import Announcement, Intent
from ..model.recording import Activity
from ..model.scenario import Announce, Withdraw
from ..model.topology import Topology
from ..render.exabgp import AGENT, AGENT_SOCKET, Peering, injector_asn, peerings, route_text

_ANSWER_TIMEOUT_S = 30 * SLOWDOWN

Routes = dict[tuple[Peering, str], Announcement]


@dataclass(frozen=True)
class _Answer:
    instance: str
    accepted: bool
    unsent: list[str]


class _Speaker:
    """One ExaBGP node: what it should announce, and what it has been told."""

    def __init__(self, name: str, topology: Topology, intent: Intent, node: RunningNode) -> None:
        self._name, self._node, self._scale = name, node, intent.ucmp.scale
        self._asn = injector_asn(topology.nodes[name])
        self._peerings = peerings(name, topology.links)
        self.configured = self.routes_for(each for each in intent.announcements if each.injector == name)
        self.wanted = dict(self.configured)
        self._told = dict(self.configured)
        self._instance: str | None = None

    def peerings_with(self, router: str | None) -> list[Peering]:
        if router is not None:
            require_known(f"router of {self._name}", router, [each.router.node for each in self._peerings])
        return [each for each in self._peerings if router in (None, each.router.node)]

    def routes_for(self, announcements: Iterable[Announcement]) -> Routes:
        routes = {
            (peering, each.prefix): replace(each, to=peering.router.node)
            for each in announcements
            for peering in self.peerings_with(each.to)
        }
        self._commands({}, routes)  # Refuses a bandwidth that cannot be signalled, before anything changes.
        return routes

    def synchronise(self) -> list[Activity]:
        """Tell ExaBGP what it does not know yet, and return what is still pending."""
        try:
            answer = self._ask([])
            if answer.instance != self._instance:  # It has started afresh from its config file.
                self._instance, self._told = answer.instance, dict(self.configured)
            if commands := self._commands(self._told, self.wanted):
                answer = self._ask(commands)
                self._told = dict(self.wanted)
        except (OSError, json.JSONDecodeError):
            return [Activity(self._name, "ExaBGP does not answer")]
        if not answer.accepted:
            raise FabriclabError(f"ExaBGP on {self._name} refused a route:\n{self._node.log('exabgp')}")
        return [
            Activity(self._name, f"ExaBGP has routes to send to {peering.router.node}")
            for peering in self._peerings
            if peering.router_address in answer.unsent
        ]

    def _commands(self, before: Routes, after: Routes) -> list[str]:
        changes = [("withdraw", key[0], route) for key, route in before.items() if key not in after]
        changes += [("announce", key[0], route) for key, route in after.items() if before.get(key) != route]
        return [
            f"neighbor {peering.router_address} {verb} {route_text(route, peering, self._asn, self._scale)}"
            for verb, peering, route in changes
        ]

    def _ask(self, commands: list[str]) -> _Answer:
        with socket.socket(socket.AF_UNIX) as agent:
            agent.settimeout(_ANSWER_TIMEOUT_S)
            agent.connect(str(self._node.root / AGENT_SOCKET))
            agent.sendall("\n".join(commands).encode())
            agent.shutdown(socket.SHUT_WR)
            with agent.makefile() as answer:
                return _Answer(**json.load(answer))


class Injectors:
    def __init__(self, topology: Topology, intent: Intent, nodes: Mapping[str, RunningNode]) -> None:
        self._speakers = {
            name: _Speaker(name, topology, intent, nodes[name])
            for name, node in topology.nodes.items()
            if AGENT in node.files
        }

    @property
    def announcements(self) -> tuple[Announcement, ...]:
        routes = (route for speaker in self._speakers.values() for route in speaker.wanted.values())
        return tuple(sorted(routes, key=lambda route: (route.injector, route.prefix, route.to)))

    def announce(self, action: Announce) -> None:
        changes = [
            (speaker := self._speaker(each.injector), speaker.routes_for([each])) for each in action.announcements
        ]
        for speaker, routes in changes:
            speaker.wanted.update(routes)
        for speaker in dict(changes):
            speaker.synchronise()

    def withdraw(self, action: Withdraw) -> None:
        speaker = self._speaker(action.injector)
        keys = [(peering, action.prefix) for peering in speaker.peerings_with(action.to)]
        announced = [prefix for peering, prefix in speaker.wanted if action.to in (None, peering.router.node)]
        require_known(f"prefix that {action.injector} announces", action.prefix, announced)
        for key in keys:
            speaker.wanted.pop(key, None)
        speaker.synchronise()

    def reset(self) -> None:
        for speaker in self._speakers.values():
            speaker.wanted = dict(speaker.configured)
            speaker.synchronise()

    def pending(self, skip: Collection[str]) -> list[Activity]:
        """What ExaBGP has not sent yet. `skip` names the injectors that are dead on purpose."""
        alive = (speaker for name, speaker in self._speakers.items() if name not in skip)
        return [activity for speaker in alive for activity in speaker.synchronise()]

    def _speaker(self, name: str) -> _Speaker:
        require_known("injector", name, self._speakers)
        return self._speakers[name]
