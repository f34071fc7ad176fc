"""Which of a node's `exec` lines are in force at each stage, and the commands that lead from one stage to the next."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from ...analysis.shell import program_of
from ...model.errors import InputError
from ...model.scenario import DeviceChange
from ...model.topology import FRR_CONF, ExecLine, NodeSpec
from .commands import Command, commands_of

# These keep a device's name, whether or not it exists.
_BY_NAME = re.compile(r"(ip6?|eb)tables.*|nft|vtysh")
_INSTEAD = "compare the two labs with `diff`"


class NodeSetup:
    """A node as one of the two labs has it."""

    def __init__(self, spec: NodeSpec, ports: Mapping[str, int], resized: Collection[str] = ()) -> None:
        """`ports` has the MTU of each cabled port. That of the `resized` ones differs in the other lab."""
        self.spec, self.ports = spec, ports
        sizes = (ExecLine(f"ip link set dev {port} mtu {ports[port]}") for port in resized)
        self.commands = [command for line in (*sizes, *spec.exec) for command in commands_of(line)]

    def in_force(self, cabled: Collection[str], other: "NodeSetup") -> list[Command]:
        """Its commands while these ports have cables. A port that it does not know is set up as in the other lab."""
        commands = [each for each in self.commands if not (each.kind == "create" and each.device in cabled)]
        known = {*self.ports, *(device for each in self.commands for device in (each.device, *each.needs))}
        for port in sorted({*cabled} - known):
            commands += other._setup_of(port, commands)
        uncabled = {*self.ports, *other.ports} - {*cabled}
        # A switch's port that has no cable is a stand-in, if anything rests on it.
        stand_ins = [
            each for each in other.commands if each.kind == "create" and each.device in uncabled & {*self.ports}
        ]
        commands = stand_ins + commands
        return _without(commands, uncabled - {each.device for each in commands if each.kind == "create"})

    def _setup_of(self, port: str, present: Sequence[Command]) -> list[Command]:
        """A port that belongs to a bond, bridge or VRF that is not there yet only gets its MTU."""
        kept = {each.words for each in _without(self.commands, {port})}
        own = [each for each in self.commands if each.words not in kept]
        made = {each.words for each in (*present, *own)}
        needed = {device for each in own for device in each.needs}
        if all(each.words in made for each in self.commands if each.kind == "create" and each.device in needed):
            routes = {_destination(each) for each in present if each.gateways}
            return [each for each in own if not (each.gateways and _destination(each) in routes)]
        return [each for each in own if each.device == port and each.settings == {"mtu"}]


def _destination(route: Command) -> object:
    return route.gateways[0].version, route.words[route.words.index("via") - 1]


def _without(commands: Sequence[Command], devices: Collection[str | None]) -> list[Command]:
    """Leave out whatever needs these devices, down to the routes by way of their subnets."""
    absent, kept, lost = {*devices}, list[Command](), list[Command]()
    for each in commands:
        is_cut = any(map(each.goes_through, lost)) and not any(map(each.goes_through, kept))
        if absent.isdisjoint(each.needs) and not is_cut:
            kept.append(each)
        else:
            lost.append(each)
            absent |= {each.device} if each.kind == "create" else set()
    return kept


def differ(first: Iterable[Command], second: Iterable[Command]) -> bool:
    return {each.words for each in first} != {each.words for each in second}


def device_change(
    setup: NodeSetup, old: Sequence[Command], new: Sequence[Command], recabled: Collection[str]
) -> DeviceChange:
    """`recabled` are the ports that lose a cable, get one, or both. Each of them goes, and comes as a new device."""
    return _Change(setup, old, new, recabled).commands()


class _Change:
    def __init__(
        self, setup: NodeSetup, old: Sequence[Command], new: Sequence[Command], recabled: Collection[str]
    ) -> None:
        self._setup, self._old, self._new = setup, old, new
        self._common = {each.words for each in old} & {each.words for each in new}
        self._changed = [each for each in (*old, *new) if each.words not in self._common]
        self._remade: set[str | None] = {*recabled, *(each.device for each in self._changed if each.kind == "create")}
        self._cycled = {each.device for each in self._changed if "master" in each.settings or "down" in each.words}
        """Devices that go down on the way, and lose their routes and IPv6 addresses."""
        for each in (*old, *new):
            if each.kind == "create" and not each.needs.isdisjoint(self._remade | self._cycled):
                self._remade.add(each.device)
            elif "master" in each.settings and not self._remade.isdisjoint(each.needs):
                self._cycled.add(each.device)
        gone = [each for each in old if each.subnet and each.words not in self._common]
        # Linux deletes a subnet's other addresses with its first.
        self._renumbered = {(each.device, each.subnet) for each in gone}
        self._addresses = [each for each in (*old, *new) if each.subnet and self._is_redone(each)]

    def commands(self) -> DeviceChange:
        self._require_possible()
        undo = [text for each in reversed(self._old) if self._is_affected(each) for text in self._undo(each)]
        lines = tuple(each.line for each in self._new)
        made_again = tuple(sorted({each.device for each in self._old if each.device and each.device in self._remade}))
        do = tuple(each.line for each in self._new if self._is_affected(each))
        return DeviceChange(tuple(dict.fromkeys(undo)), do, lines, made_again)

    def _is_affected(self, command: Command) -> bool:
        return self._is_redone(command) or any(map(command.goes_through, self._addresses))

    def _is_redone(self, command: Command) -> bool:
        device = command.device
        if command.words not in self._common or not self._remade.isdisjoint({device, *command.needs}):
            return True
        if command.kind in ("create", "other", "opaque"):
            return False
        if not self._cycled.isdisjoint({device} if command.kind == "set" else command.needs):
            return True
        rivals = (each for each in self._changed if (each.kind, each.device) == (command.kind, device))
        overridden = any(each.settings & command.settings or each.vlans for each in rivals)
        return overridden or (device, command.subnet) in self._renumbered

    def _undo(self, command: Command) -> Iterator[str]:
        if command.undo and (command.kind == "create" or command.device not in self._remade):
            yield command.undo
        elif command.device in self._remade or command.words in self._common:
            return
        elif command.kind == "vlan":
            yield from self._without_vlans(command)
        elif command.kind == "set":
            later = (each.settings for each in self._new if each.device == command.device)
            for setting in sorted(command.settings.difference(*later)):
                yield from (f"ip link set dev {command.device} {each}" for each in self._default(command, setting))
        else:
            raise self._refusal(command, "cannot be undone in a running lab")

    def _default(self, command: Command, setting: str) -> list[str]:
        mtu = self._setup.ports.get(command.device or "")
        state = "up" if mtu or command.device == "lo" else "down"
        if setting == "master":
            return ["nomaster", *["up"] * bool(mtu)]  # A bond shuts the members that it loses.
        if setting == "state":
            return [state]
        if setting == "mtu" and mtu:
            return [f"mtu {mtu}"]
        if setting == "type" and command.device in self._cycled:  # A member's settings go with its master.
            return []
        raise self._refusal(command, "sets something that the other lab does not", "give both labs such a line")

    def _without_vlans(self, command: Command) -> Iterator[str]:
        """Only those that go, so that the others keep forwarding."""
        kept = {vlan for each in self._new if each.device == command.device for vlan in each.vlans}
        gone = (vlan for vlan in command.vlans if vlan not in kept)
        for _, run in groupby(enumerate(gone), lambda item: item[1] - item[0]):
            first, *rest = (vlan for _, vlan in run)
            vlans = f"{first}-{rest[-1]}" if rest else first
            yield f"bridge vlan del dev {command.device} vid {vlans}" + " self" * ("self" in command.words)

    def _require_possible(self) -> None:
        made = {each.device for each in self._old if each.kind == "create"}
        for each in self._new:
            if each.kind == "opaque" and each.words not in self._common:
                raise self._refusal(each, "is not a command that a rollout can run and undo")
            if each.kind == "opaque" and (device := self._reset_device_in(each)):
                raise self._refusal(each, f"may set up {device}, which the change resets, and runs only at boot")
            if each.kind == "create" and "vrf" in each.words and each.device in made & self._remade:
                raise self._refusal(each, "gives the VRF another table, which a running router cannot follow")

    def _reset_device_in(self, command: Command) -> str | None:
        if _BY_NAME.fullmatch(program_of(command.words)):
            return None
        files = self._setup.spec.files
        scripts = (files[word].content for word in command.words if word in files and word != FRR_CONF)
        text = "\n".join((command.line.command, *(each.decode(errors="replace") for each in scripts)))
        return min({*re.findall(r"[\w.-]+", text)} & (self._remade | self._cycled), default=None)

    def _refusal(self, command: Command, why: str, advice: str = _INSTEAD) -> InputError:
        """The words of an unknown command are left out, as they may hold a secret."""
        line, name = command.line, self._setup.spec.name
        text = line.origin.text if line.origin else line.command
        text = f"{program_of(command.words)} ..." if command.kind == "opaque" and not line.origin else text
        return InputError(f"the change of {name} cannot be rolled out: `{text}` {why}; {advice}", line.location)
