"""What Linux and containerlab allow of a port, and making one that has no link."""

import re

OUTSIDE_NODES = ("host", "mgmt-net", "macvlan")


def interface_problem(name: str) -> str | None:
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,14}", name) and name not in ("lo", "all", "default"):
        return None
    return f"{name!r} cannot name a Linux port; use at most 15 letters, digits, '-', '_' and '.'"


def stand_in_command(interface: str, mac: str | None = None) -> str:
    """The command that creates an unconnected interface. It makes a bridge, as some kernels lack the dummy type."""
    return f"ip link add name {interface}{f' address {mac}' if mac else ''} up type bridge"
