"""Finding the line of a config, or the `exec` line, that gave a node some part of its state."""

from collections.abc import Iterable
from dataclasses import replace

from ...analysis.frr.config import EVPN, Statement
from ...analysis.frr.routers import config_of, source_line
from ...analysis.intent.addresses import InterfaceAddress, parse_addresses
from ...model.fabric import Port
from ...model.recording import Snapshot
from ...model.result import SourceLine

Lines = tuple[SourceLine, ...]


def config_lines(snapshot: Snapshot, node: str, statements: Iterable[Statement | None]) -> Lines:
    return tuple(source_line(snapshot, node, each) for each in statements if each)


def lacking(lines: Lines) -> Lines:
    """The last of these, as the place where a line is missing."""
    return tuple(replace(each, missing=True) for each in lines[-1:])


def either(*sides: Lines) -> Lines:
    """The lines of a disagreement. There are none unless every side has some, since one side alone reads as guilty."""
    return tuple(dict.fromkeys(replace(each, disputed=True) for side in sides for each in side)) if all(sides) else ()


def block(snapshot: Snapshot, node: str, *words: str, vrf: str = "") -> Lines:
    """The lines that open a block of one VRF, such as `router bgp`."""
    found = (each for each in config_of(snapshot, node).find(*words) if each.block and each.starts(*each.block))
    return config_lines(snapshot, node, (each for each in found if (each.vrf or "") == vrf))


def family_block(snapshot: Snapshot, node: str, family: int | None, vrf: str = "") -> Lines:
    """The line that opens an address family, or else BGP's own. The family None is EVPN."""
    words = (f"ipv{family}",) if family else EVPN
    found = config_of(snapshot, node, vrf).bgp.find("address-family", *words)
    unicast = (each for each in found if each.words[2:] in ((), ("unicast",), ("evpn",)))
    return config_lines(snapshot, node, unicast) or block(snapshot, node, "router", "bgp", vrf=vrf)


def exec_lines(snapshot: Snapshot, node: str, *words: str) -> Lines:
    """The node's `exec` lines that have all of these words."""
    state = snapshot.nodes.get(node)
    return tuple(
        SourceLine(node, each.location.file, each.location.line, each.command)
        for each in (state.exec if state else ())
        if each.location and each.location.line and set(words) <= set(each.command.split())
    )


def address_lines(snapshot: Snapshot, port: Port, address: InterfaceAddress, with_block: bool = False) -> Lines:
    """The line that gives a port an address, after the `interface` line above it if that is asked for."""
    config = config_of(snapshot, port.node)
    for line in config.find("ip" if address.version == 4 else "ipv6", "address"):
        if line.within("interface", port.interface) and address in parse_addresses(line.words[2:3]):
            above = [each for each in config.find("interface", port.interface) if each.line < line.line]
            return config_lines(snapshot, port.node, [*(above[-1:] if with_block else ()), line])
    commands = exec_lines(snapshot, port.node, port.interface)
    return tuple(each for each in commands if address in parse_addresses(each.text.split()) and "via" not in each.text)


def no_address(snapshot: Snapshot, port: Port) -> Lines:
    """Where an address for the port belongs."""
    return lacking(
        block(snapshot, port.node, "interface", port.interface)
        or exec_lines(snapshot, port.node, port.interface)
        or exec_lines(snapshot, port.node)
    )


def route_lines(snapshot: Snapshot, node: str, family: int) -> list[tuple[str, SourceLine]]:
    """Each static route of the main table, from the config or from `ip route`, with its prefix."""
    config, default = config_of(snapshot, node), "0.0.0.0/0" if family == 4 else "::/0"
    statics = (each for each in config.find("ip" if family == 4 else "ipv6", "route") if not each.vrf)
    found = []
    for line in (*config_lines(snapshot, node, statics), *exec_lines(snapshot, node)):
        words = line.text.split()
        if not {"r", "ro", "route"} & {*words[1:3]} or {"table", "vrf", "del", "delete", "flush"} & {*words}:
            continue
        is_ipv6 = "-6" in words or ":" in line.text
        if is_ipv6 != (family == 6):
            continue
        if "default" in words or default in words:
            found.append((default, line))
        elif prefixes := parse_addresses(words):
            found.append((str(prefixes[0].network), line))
    return found


def device_lines(snapshot: Snapshot, port: Port, *words: str) -> Lines:
    """The last `exec` line that has these words and acts on a device, or else the place where one is missing."""
    own = tuple(line for line in exec_lines(snapshot, port.node, port.interface) if _acts_on(line, port.interface))
    fitting = tuple(line for line in own if set(words) <= set(line.text.split()))
    return fitting[-1:] or lacking(own or exec_lines(snapshot, port.node))


def _acts_on(line: SourceLine, device: str) -> bool:
    """A line may also name a device as another's master or parent."""
    words = line.text.split()
    before = words[words.index(device) - 1]
    return before not in ("master", "link", "vrf") and not (before == "dev" and "vxlan" in words)
