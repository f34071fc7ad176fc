"""Tracing one address. For many in one snapshot, keep a `Forwarding` and ask it."""

from ipaddress import ip_address

from ...model.errors import InputError
from ...model.intent import Intent
from ...model.recording import Snapshot
from ...model.result import Trace
from ...model.targets import require_known
from ..endpoints import endpoints
from .forwarding import Forwarding


def trace(intent: Intent, snapshot: Snapshot, node: str, address: str) -> Trace:
    require_known("node", node, intent.fabric.nodes)
    try:
        ip_address(address)
    except ValueError:
        raise InputError(f"{address!r} is not an IPv4 or IPv6 address") from None
    return Forwarding.of(intent, snapshot, endpoints(intent, snapshot)).trace(node, address)
