"""The headroom in a plan, as tables and as JSON."""

from collections.abc import Sequence

from ..analysis.lossless.headroom import PortHeadroom, SwitchHeadroom
from ..common.text import listed, percent
from ..common.units import format_speed, rounded_size
from .document import Table, columns
from .json_result import Json


def headroom_json(switches: Sequence[SwitchHeadroom]) -> list[Json]:
    return [
        {
            "switch": each.node,
            "total_bytes": each.total,
            "complete": each.is_complete,
            "buffer_bytes": each.buffer,
            "pool_bytes": each.pool,
            "ports": [_ports_json(ports) for ports in each.ports],
        }
        for each in switches
    ]


def _ports_json(ports: PortHeadroom) -> Json:
    wire, need = ports.wire, ports.need
    return {
        "names": ports.ports,
        "count": ports.count,
        "speed_gbps": wire.speed and wire.speed / 10**9,
        "length_m": wire.length_m,
        "cable_m": ports.cable_m,
        "mtu": wire.mtu,
        "macsec": wire.macsec,
        "priorities": ports.priorities,
        "needed_bytes": need and need.safe,
        "least_bytes": need and need.least,
        "given": ports.given,
    }


def headroom_tables(switches: Sequence[SwitchHeadroom]) -> list[Table]:
    """Switches that are alike share their rows."""
    alike: dict[object, list[SwitchHeadroom]] = {}
    for each in switches:
        ports = frozenset((x.count, x.wire, x.priorities, x.need, x.given, x.cable_m) for x in each.ports)
        alike.setdefault((ports, each.buffer, each.pool), []).append(each)
    port_rows, switch_rows = [], []
    for first, *others in alike.values():
        name = first.node + f" (and {len(others):,} alike)" * bool(others)
        port_rows += [(name, _names(each), _link(each), _needed(each), _given(each)) for each in first.ports]
        switch_rows.append((name, *_totals(first)))
    return [
        Table(columns("Switch", "Ports", "Link", numeric=("Headroom needed", "Given")), port_rows),
        Table(columns("Switch", numeric=("Headroom in all", "Pool", "Buffer", "Of the buffer")), switch_rows),
    ]


def _names(ports: PortHeadroom) -> str:
    unnamed = ports.count - len(ports.ports)
    return ", ".join(filter(None, (listed(ports.ports, 2), f"{unnamed:,} to servers" if unnamed else "")))


def _link(ports: PortHeadroom) -> str:
    wire = ports.wire
    speed = format_speed(wire.speed) if wire.speed else "unknown speed"
    length = f"set for {ports.cable_m:,g} m" if ports.cable_m else "unknown length"
    length = f"{wire.length_m:,g} m" if wire.length_m else length
    return f"{speed}, {length}, MTU {wire.mtu}{', MACsec' * wire.macsec}"


def _needed(ports: PortHeadroom) -> str:
    if ports.need is None:
        return "unknown"
    times = f"{ports.priorities} x " if ports.priorities > 1 else ""
    return f"{'at least ' * (not ports.is_complete)}{times}{rounded_size(ports.need.safe)}"


def _given(ports: PortHeadroom) -> str:
    return rounded_size(ports.given) if isinstance(ports.given, int) else ports.given or "unknown"


def _totals(switch: SwitchHeadroom) -> tuple[str, str, str, str]:
    total = f"{'at least ' * (not switch.is_complete)}{rounded_size(switch.total)}" if switch.total else "unknown"
    share = percent(switch.total / switch.buffer) if switch.buffer and switch.total else ""
    buffer = "unknown" if switch.buffer is None else rounded_size(switch.buffer)
    return total, rounded_size(switch.pool) if switch.pool else "", buffer, share
