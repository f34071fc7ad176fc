"""How each node is set up, and how that differs between two sides."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from difflib import SequenceMatcher
from hashlib import sha256

from ...analysis.frr.config import Statement, parse_config
from ...analysis.frr.routers import written_as
from ...analysis.intent.addresses import is_management
from ...analysis.route_summary import in_vrf
from ...common.secrets import has_hidden, hide_secrets, without_fingerprints
from ...common.text import printable
from ...common.units import format_speed
from ...model.fabric import Fabric, NodeKind, Port
from ...model.kernel import KernelState
from ...model.recording import Conditions, Problem, RouterState, Snapshot
from .model import Behaviour, Edit, NodeBehaviour, SetupLine
from .settings import FROM_CONFIG, differing, setting_text

_DIGEST_LENGTH = 12
_STOCK_RULES = (0, 32766, 32767)
_BY_COMMANDS = ("address ", "kernel route ", "rule ")
_VLAN_RANGE = re.compile(r"(bridge vlan add .* vid )(\d+)-(\d+)(.*)")
_TABLE = re.compile(r" table \d+$")
_HELPER_DAEMONS = {"mgmtd", "watchfrr"}  # They come with an FRR release or a backend, and route nothing.


def setup_of(name: str, fabric: Fabric, snapshot: Snapshot, omitted: Sequence[Problem] = ()) -> tuple[SetupLine, ...]:
    state = snapshot.nodes.get(name)
    facts = [*_links(name, fabric), *_conditions(name, snapshot.conditions)]
    if state:
        facts += _kernel(name, state.kernel, fabric)
    unread = {SetupLine(each.setting, "not emulated", str(each.location), each.text) for each in omitted}
    config = _config(state.router) if state and state.router else ()
    return (*config, *map(SetupLine, facts), *{x.text: x for x in sorted(unread, key=astuple)}.values())


def commands_of(name: str, snapshot: Snapshot) -> tuple[SetupLine, ...]:
    state = snapshot.nodes.get(name)
    lines = (*state.exec, *state.firewall_lines) if state else ()
    return tuple(SetupLine(x.command, "", str(x.origin.location), x.origin.text) for x in lines if x.origin)


def digest_of(setup: Sequence[SetupLine]) -> str:
    text = "\n".join(f"{line.block}\t{line.text}" for line in setup)
    return sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def edits(before: Behaviour, after: Behaviour) -> dict[str, Edit]:
    """For each node that is set up differently."""
    found = {}
    for name in sorted(before.nodes.keys() | after.nodes.keys()):
        old, new = before.nodes.get(name), after.nodes.get(name)
        if not old or not new:
            node = (SetupLine("the whole node"),)
            found[name] = Edit(name, node if old else (), node if new else ())
            continue
        devices = [each for each in differing(old.settings, new.settings) if not each.startswith(FROM_CONFIG)]
        gone, come = _differing_commands(old, new)
        if devices or gone or come or old.setup_digest != new.setup_digest:
            removed, added = _differing_lines(old, new)
            if gone or come:
                # The user's own lines say what the kernel's state would only repeat.
                removed, added = ([x for x in side if not x.text.startswith(_BY_COMMANDS)] for side in (removed, added))
                devices = [each for each in devices if each.startswith("firewall")]
            removed, added = [*removed, *gone, *_lines(old, devices)], [*added, *come, *_lines(new, devices)]
            if len(old.written.keys() ^ new.written.keys()) * 2 < len(old.written) + len(new.written):
                # Where most settings differ, the file has been respelt, and only its translation tells what changed.
                removed, added = [*_only_in(old, new), *removed], [*_only_in(new, old), *added]
            found[name] = _edit(name, removed, added)
    return found


def _only_in(side: NodeBehaviour, other: NodeBehaviour) -> Iterator[SetupLine]:
    own = (origin for setting, origin in side.written.items() if setting not in other.written)
    for origin in sorted(own, key=lambda each: each.line):
        yield SetupLine(origin.text, "", str(origin.location), origin.text)


def _differing_commands(old: NodeBehaviour, new: NodeBehaviour) -> tuple[list[SetupLine], list[SetupLine]]:
    if not (old.commands and new.commands):
        return [], []
    common = {line.text for line in old.commands} & {line.text for line in new.commands}
    sides = [
        {x: line for line in side.commands if line.text not in common for x in _effects(line)} for side in (old, new)
    ]
    gone, come = ([line for effect, line in own.items() if effect not in other] for own, other in (sides, sides[::-1]))
    return gone, come


def _effects(command: SetupLine) -> list[str]:
    """How a range of VLANs is cut up, and which table a VRF has, depend on how the file is laid out."""
    if span := _VLAN_RANGE.fullmatch(command.text):
        return [f"{span[1]}{vlan}{span[4]}" for vlan in range(int(span[2]), int(span[3]) + 1)]
    return [_TABLE.sub("", command.text)]


def _edit(name: str, removed: list[SetupLine], added: list[SetupLine]) -> Edit:
    """One line of the user's has many translations, and some of them change because another line did."""
    kept = {line.written for line in removed} & {line.written for line in added}
    kept -= {"", *(line.written for line in added if has_hidden(line.text))}
    sides = [[line for line in side if line.written not in kept] for side in (removed, added)]
    removed, added = sides if any(sides) else (removed, added)
    return Edit(name, _as_written(removed), _as_written(added))


def _as_written(lines: list[SetupLine]) -> tuple[SetupLine, ...]:
    once = {(line.place, line.written) if line.written else index: line for index, line in enumerate(lines)}
    return tuple(map(_shown, once.values()))


def _lines(node: NodeBehaviour, subjects: list[str]) -> Iterator[SetupLine]:
    settings = node.settings or {}
    return (SetupLine(setting_text(each, settings[each])) for each in subjects if each in settings)


def _differing_lines(before: NodeBehaviour, after: NodeBehaviour) -> tuple[list[SetupLine], list[SetupLine]]:
    if before.setup is None or after.setup is None:
        return [], []
    old, new = ([(line.block, line.text) for line in setup] for setup in (before.setup, after.setup))
    spans = [span for span in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if span[0] != "equal"]
    removed = (line for _, start, end, _, _ in spans for line in before.setup[start:end])
    added = (line for _, _, _, start, end in spans for line in after.setup[start:end])
    return list(removed), list(added)


def _shown(line: SetupLine) -> SetupLine:
    """Reports are attached to pull requests. A changed secret is a line that is removed and added again."""
    text, block = (line.written, "") if line.written else (line.text, line.block)
    return SetupLine(*map(printable, (without_fingerprints(text), block, line.place)))


def _config(router: RouterState) -> Iterator[SetupLine]:
    for statement in parse_config(hide_secrets(router.config, comparable=True)).statements:
        if "description" not in (statement.words[0], *statement.words[2:3]):
            origin = written_as(router, statement)
            written = origin.text if origin.text.split() != list(statement.words) else ""
            yield SetupLine(statement.text, _block(statement), str(origin.location), written)
    yield SetupLine(f"daemons {' '.join(sorted(set(router.daemons) - _HELPER_DAEMONS))}")


def _block(statement: Statement) -> str:
    """Without the ASN, so that a new one does not make every BGP line differ."""
    if statement.block == statement.words:
        return ""
    block = ("router", "bgp", *statement.block[3:]) if statement.within("router", "bgp") else statement.block
    vni = ("vni", str(statement.vni)) if statement.vni is not None and statement.words[0] != "vni" else ()
    return ", ".join(" ".join(words) for words in (block, statement.family, vni) if words)


def _links(name: str, fabric: Fabric) -> Iterator[str]:
    for port in sorted(fabric.ports_of[name]):
        link = fabric.link_at[port]
        speed = f" {format_speed(link.speed)}" if link.speed else ""
        yield f"link {port.interface} to {fabric.peer_of[port]}{speed} mtu {link.mtu}"


def _conditions(name: str, conditions: Conditions) -> Iterator[str]:
    states = {"powered off": conditions.powered_off, "drained": conditions.drained_nodes}
    yield from (state for state, nodes in states.items() if name in nodes)
    ports = {"down": conditions.down, "drained": conditions.drained_ports, "lossy": [d.port for d in conditions.drops]}
    for state, members in ports.items():
        yield from (f"link {port.interface} {state}" for port in sorted(members) if port.node == name)
    for each in conditions.announcements:
        if each.injector == name:
            speed = [format_speed(each.bandwidth)] if each.bandwidth else []
            yield " ".join(map(str, ("announce", each.prefix, "to", each.to, *speed, *each.as_path, *each.communities)))


def _kernel(name: str, kernel: KernelState, fabric: Fabric) -> list[str]:
    """What `exec` lines and sysctls set. Other settings vary with the machine."""
    facts = [
        f"address {address} on {interface.name}"
        for interface in kernel.interfaces.values()
        if not is_management(Port(name, interface.name), fabric)
        for address in interface.addresses
        if not address.startswith("fe80:")
    ]
    vrfs = {number: vrf for vrf, number in kernel.vrfs.items()}
    facts += (
        f"kernel route {in_vrf(prefix, vrfs.get(number, ''))} "
        + (" ".join(hop.gateway or hop.interface for hop in group.hops) or group.type)
        for number, table in kernel.tables.items()
        for prefix, group in table.routes()
        if group.protocol == "boot" and not any(is_management(Port(name, h.interface), fabric) for h in group.hops)
    )
    facts += (
        f"rule {rule.priority} from {rule.source or 'all'} to {rule.destination or 'all'} {rule.action} {rule.table}"
        for rule in kernel.rules
        if rule.priority not in _STOCK_RULES
    )
    if fabric.nodes[name].kind is NodeKind.ROUTER:
        switches = ("ipv4/ip_forward", "ipv4/conf/all/forwarding", "ipv6/conf/all/forwarding")
        facts += (f"sysctl {switch} 0" for switch in switches if kernel.sysctls.get(switch) == "0")
    return sorted(facts)
