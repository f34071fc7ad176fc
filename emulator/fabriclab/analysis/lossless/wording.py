"""A node's lossless settings as text without their lines, so that two versions of it can be compared."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from ...model.fabric import Fabric
from ...model.lossless import Lossless, Marking, PortQos

SUBJECT = "lossless"
UNREAD = f"{SUBJECT} unread settings"


def _numbers(numbers: Iterable[int]) -> str:
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return "+".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs) or "none"


def _text(value: object) -> str:
    if isinstance(value, Marking):
        return f"{_text(value.least)} to {_text(value.most)}" + f" at {value.percent}%" * (value.percent is not None)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unknown" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _table(table: Mapping[int, object] | Iterable[object], key: str, arrow: str) -> list[str]:
    by_value: dict[str, list[int]] = {}
    for number, value in table.items() if isinstance(table, Mapping) else enumerate(table):
        by_value.setdefault(_text(value), []).append(number)
    return [f"{key} {_numbers(sorted(numbers))} {arrow} {value}" for value, numbers in by_value.items()] or ["none"]


_OF_A_PORT: dict[str, tuple[str, Callable[[Any], list[str]] | None]] = {
    "priorities": ("priorities", lambda value: _table(value, "DSCP", "in")),
    "pfc": ("PFC", lambda value: [f"priority {_numbers(value)}"]),
    "obeys": ("pauses obeyed", lambda value: [f"priority {_numbers(value)}"]),
    "link_pause": ("link pause", None),
    "willing": ("DCBX willing", None),
    "advertises": ("DCBX advertising", None),
    "queues": ("queues", lambda value: _table(value, "priority", "in")),
    "ecn": ("ECN", lambda value: _table(value, "queue", "from")),
    "shares": ("ETS", lambda value: _table(value, "queue", "has")),
    "rewrites": ("rewriting", lambda value: _table(value, "priority", "to DSCP")),
    "headroom": ("headroom", lambda value: _table(value, "priority", "has")),
    "cable_m": ("cable length", lambda value: [f"{_text(value)} m"]),
    "macsec": ("MACsec", None),
    "pause_at": ("pause threshold", None),
    "pause_from": ("reserved pause threshold", None),
}
_OF_A_NODE = ("buffer", "headroom_pool", "occupancy", "tunnel_dscp", "tunnel_ecn", "tunnel_restores", "detour_dscp")


def _port_text(port: PortQos) -> dict[str, tuple[str, ...]]:
    values = ((title, write, getattr(port, name)) for name, (title, write) in _OF_A_PORT.items())
    return {title: tuple(write(x) if write and x is not None else [_text(x)]) for title, write, x in values}


def settings_text(name: str, fabric: Fabric, lossless: Lossless) -> Iterator[tuple[str, list[str]]]:
    """For each setting, the value of most ports, and then that of each port that differs."""
    node, cabled = lossless.node(name), fabric.ports_of[name]
    names = sorted({*(port.interface for port in cabled), *node.switch_ports})
    known = {id(port): _port_text(port) for port in {id(x): x for x in map(node.port, names)}.values()}
    for title, _ in _OF_A_PORT.values() if names else ():
        values = {each: known[id(node.port(each))][title] for each in names}
        usual = Counter(values.values()).most_common(1)[0][0]
        own = [f"{text} at {each}" for each, texts in values.items() if texts != usual for text in texts]
        if own or usual != ("unknown",):
            yield f"{SUBJECT} {title}", [*usual, *own]
    for key in _OF_A_NODE:
        if (value := getattr(node, key)) is not None:
            yield f"{SUBJECT} {key.replace('_', ' ')}", [_text(value)]
    if node.unread:
        yield UNREAD, sorted({each.text for each in node.unread})
    links = ((port.interface, fabric.link_at[port]) for port in sorted(cabled))
    if lengths := [
        f"{_text(x.length_m)} m{' with MACsec' * x.macsec} at {at}" for at, x in links if x.length_m or x.macsec
    ]:
        yield f"{SUBJECT} links", lengths
    yield f"{SUBJECT} traffic", list(_traffic(lossless))


def has_pfc(settings: Mapping[str, Iterable[str]]) -> bool:
    """Whether what `settings_text` gave has a port that pauses."""
    return any(not text.startswith(("priority none", "unknown")) for text in settings.get(f"{SUBJECT} PFC", ()))


def _traffic(lossless: Lossless) -> Iterator[str]:
    yield f"RoCE has DSCP {lossless.dscp} in priority {lossless.priority}"
    yield f"notifications have DSCP {lossless.cnp_dscp}"
    yield from (f"priority {each} may be paused" for each in lossless.pfc or ())
    yield from (f"{each} sends RoCE" for each in lossless.endpoints)
    for other in lossless.others:
        senders = f" for {' '.join(other.endpoints)}" if other.endpoints else ""
        yield f"{other.name} has DSCP {other.dscp}{' without loss' * other.lossless}{senders}"
    if lossless.macsec_delay_ms is not None:
        yield f"MACsec takes {_text(lossless.macsec_delay_ms)} ms"
    for title, texts in _port_text(lossless.servers).items() if lossless.servers else ():
        yield from (f"servers' {title}: {text}" for text in texts if text != "unknown")
