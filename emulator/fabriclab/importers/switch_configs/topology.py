"""Making a topology from a folder of switches' configs and their cabling."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...common.text import counted, listed
from ...common.units import format_speed
from ...inputs.folders import read_path
from ...model.errors import InputError, Location
from ...model.fabric import Link, NodeKind, Port
from ...model.recording import Problem
from ...model.topology import NodeFile, NodeSpec, Topology
from .access_ports import wrong_vlans
from .cabling import Cable, read_cables
from .dialects import read_switch
from .files import ConfigFolder, files_below
from .link_settings import link_mistakes
from .missing_cables import missing_cables
from .nodes import omissions, one_device_a_vni, switch_node
from .pairs import disagreements
from .rings import open_rings
from .segments import Segments
from .servers import Server, servers
from .sonic import neighbor_cables
from .wiring import Names, Wiring, is_node_name, linux_name, node_name, wire, with_linux_names

_CABLING_SUFFIXES = (".csv", ".tsv", ".xlsx", ".dot", ".gv", ".json")


class SwitchConfigs:
    """The switches of a folder. Making a topology changes them, so it can be done once."""

    def __init__(self, path: Path) -> None:
        self._folder = ConfigFolder(path)
        self._files = self._folder.switches()
        self._configured = {each.name: read_switch(each) for each in self._files}
        self._switches = {name: each.switch for name, each in self._configured.items()}
        self._remarks: list[str] = []
        self._names = Names(self._switches.values())

    def own_cables(self) -> list[Cable]:
        """The cables that the configs themselves list."""
        own = (neighbor_cables(each.name, each.files["config_db"]) for each in self._files if "config_db" in each.files)
        return [Cable((near, far), None, location) for cables in own for near, far, location in cables]

    def cabling_beside(self, folder: Path) -> Path | None:
        """The only file with cables between these switches: in a folder, or else in or near the one above it."""
        for top, depth in ((folder, 2), (folder / ".." if folder.name in ("", "..") else folder.parent, 1)):
            found = []
            with suppress(InputError):
                found = [path for path in files_below(top, depth) if self._is_cabling(path)]
            if len(found) > 1:
                raise InputError(f"{listed(map(str, found))} each list cables; name one with `cabling` or --links")
            if found:
                return found[0]
        return None

    def _is_cabling(self, path: Path) -> bool:
        if path.suffix.lower() in _CABLING_SUFFIXES:
            with suppress(InputError):
                cables = read_cables(read_path(path), self._names.is_switch, [])
                return any(self._names.is_switch(end.node) for cable in cables for end in cable.ends)
        return False

    def topology(
        self, name: str, cables: list[Cable], declared: Mapping[str, Sequence[str]], to_run: bool = True
    ) -> tuple[Topology, tuple[Problem, ...]]:
        """The topology, and notes on what was left out. One that is only drawn or sized has every device and cable."""
        wiring = wire(cables, self._switches)
        for device, location in wiring.absent.items():
            if path := self._folder.unrecognised(device, device in wiring.absent_switches):
                raise InputError(f"{path} should be the config of {device}, but is not NVUE, SONiC or FRR", location)
        notes = [Problem("not-emulated", "", remark, "a part of the cabling is left out") for remark in self._remarks]
        if to_run:
            notes += missing_cables(self._switches, wiring)
            notes += self._leave_out_uncabled(wiring)
        if not (wiring.links or wiring.outside):
            held = f"{self._folder.path}, which holds {listed(self._configured)}"
            raise InputError(f"no device in {cables[0].location.file} has a config in {held}")
        if wrong := next((each for each in self._switches if not is_node_name(each)), None):
            cause = f"{wrong!r} cannot name a node; use at most 60 letters, digits, '-', '_' and '.'"
            raise InputError(cause, Location(self._configured[wrong].source.source))
        wiring = self._renamed(wiring)
        for switch in self._switches.values():
            one_device_a_vni(switch)
        open_rings(self._switches, wiring.links)
        segments = Segments(self._switches, wiring.links)
        hosts = servers(self._switches, wiring, segments, declared)
        if to_run:
            given = [link.a for each in hosts if not each.is_test for link in each.links]
            notes += disagreements(self._switches, wiring, segments)
            notes += link_mistakes(self._switches, wiring.links, segments)
            notes += wrong_vlans(self._switches, wiring, segments, given)
        links = [self._with_speed(link, notes) for link in (*wiring.links, *(x for h in hosts for x in h.links))]
        links += self._outside_links(wiring, links, to_run)
        cabled: dict[str, set[str]] = {name: set() for name in self._switches}
        for port in (port for link in links for port in link.ports):
            cabled.setdefault(port.node, set()).add(port.interface)
        nodes = {name: NodeSpec(name, NodeKind.HOST) for name in cabled} | {each.spec.name: each.spec for each in hosts}
        nodes |= {name: switch_node(self._configured[name], cabled[name]) for name in self._switches}
        notes += [problem for switch in self._switches.values() for problem in omissions(switch)]
        notes += _absent_notes(wiring, hosts) if to_run else ()
        return Topology(name, nodes, tuple(links), str(self._folder.path)), tuple(notes)

    def cables(self, cabling: NodeFile | None) -> list[Cable]:
        if not cabling and (own := self.own_cables()):
            return own
        if not cabling and (path := self.cabling_beside(self._folder.path)):
            cabling = read_path(path)
        if not cabling:
            raise InputError(
                f"no file in or beside {self._folder.path} lists cables; name one with `cabling` or --links"
            )
        return read_cables(cabling, self._names.is_switch, self._remarks)

    def _leave_out_uncabled(self, wiring: Wiring) -> Iterator[Problem]:
        cabled = {port.node for port in (*wiring.outside, *(port for link in wiring.links for port in link.ports))}
        for name in [name for name in self._switches if name not in cabled]:
            del self._switches[name]
            if not any(each.name == name and each.is_doubtful for each in self._files):
                source = self._configured[name].source.source
                yield Problem("skipped", name, "no cable reaches it", location=Location(source))

    def _renamed(self, wiring: Wiring) -> Wiring:
        names = {name: with_linux_names(switch) for name, switch in self._switches.items()}

        def port(old: Port) -> Port:
            return Port(old.node, names[old.node].get(old.interface, old.interface))

        return Wiring(
            [replace(link, a=port(link.a), b=port(link.b)) for link in wiring.links],
            {port(near): far for near, far in wiring.outside.items()},
            {port(near): speed for near, speed in wiring.speeds.items()},
            wiring.absent,
        )

    def _with_speed(self, link: Link, notes: list[Problem]) -> Link:
        """Two ports that are set to different speeds get no link, so one of them is down."""
        ends = [
            (port, self._switches[port.node].devices[port.interface])
            for port in link.ports
            if port.node in self._switches
        ]
        speeds = [device.speed for _, device in ends if device.speed]
        if len({*speeds}) > 1 and all(device.up for _, device in ends):
            (near, device), (far, other) = ends
            origin, theirs = (each.origin_of("speed") for each in (device, other))
            device.up, device.origins["up"] = False, origin
            cause = f"{near} runs at {format_speed(speeds[0])}, and {far} at {format_speed(speeds[1])}"
            notes.append(
                Problem("speed-mismatch", near.node, f"{cause} ({theirs.location})", origin.text, origin.location)
            )
        return replace(link, speed=min(speeds, default=link.speed))

    def _outside_links(self, wiring: Wiring, links: list[Link], to_run: bool) -> Iterator[Link]:
        """A drawing has every cable. In a run, a switch that would have no link keeps one, as a node needs a link."""
        used = {port for link in links for port in link.ports}
        linked = {port.node for port in used}
        for near, far in wiring.outside.items():
            if near not in used and far.node not in self._switches and not (to_run and near.node in linked):
                linked.add(near.node)
                yield Link(near, Port(node_name(far.node), linux_name(far.interface)), wiring.speeds[near])


def _absent_notes(wiring: Wiring, hosts: list[Server]) -> Iterator[Problem]:
    given = {each.spec.name for each in hosts if not each.is_test}
    if absent := sorted(name for name in wiring.absent if node_name(name) not in given):
        text = f"{counted(len(absent), 'cabled device')} without a config did not run: {listed(absent)}"
        yield Problem("not-emulated", "", "the subnets that the switches serve are checked in their place", text)
    if tests := [each.spec.name for each in hosts if each.is_test]:
        text = f"the lab has {counted(len(tests), 'test server')} in place of real ones: {listed(tests)}"
        yield Problem("not-emulated", "", "any addresses that they have are made up; `servers` gives real ones", text)
