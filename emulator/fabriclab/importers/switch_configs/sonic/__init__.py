"""SONiC's config_db.json, with the frr.conf beside it, translated to a switch."""

from ....model.errors import Location
from ....model.fabric import Port
from ....model.topology import NodeFile
from ..switch import Switch
from .accounting import account
from .acl import acl_commands
from .devices import Devices
from .qos import read_qos
from .routing import Routing
from .tables import is_config_db, read_tables

__all__ = ["is_config_db", "neighbor_cables", "read_sonic"]

# The hardware hashes on ports too.
_SYSCTLS = {"net.ipv4.fib_multipath_hash_policy": "1", "net.ipv6.fib_multipath_hash_policy": "1"}


def read_sonic(name: str, config_db: NodeFile, frr: NodeFile | None) -> Switch:
    root = read_tables(config_db)
    switch = Switch(name, "SONiC", sysctls=dict(_SYSCTLS))
    # Every switch has the name `sonic` until it is given one.
    if (hostname := (root / "DEVICE_METADATA" / "localhost" / "hostname").text) not in ("", "sonic"):
        switch.aliases.add(hostname)
    Devices(root, switch).add_all()
    switch.frr = Routing(root, switch, frr).lines()
    switch.commands += acl_commands(root, switch)
    switch.qos = read_qos(root, switch)
    account(root, switch)
    return switch


def neighbor_cables(name: str, config_db: NodeFile) -> list[tuple[Port, Port, Location]]:
    """The cables in DEVICE_NEIGHBOR, without the management port's. The far end may go by a host name or an alias."""
    cables = []
    for entry in read_tables(config_db) / "DEVICE_NEIGHBOR":
        # The oldest files have the neighbour as the key.
        local = (entry / "local_port").text or entry.key
        device, port = (entry / "name").text or (entry.key if local != entry.key else ""), (entry / "port").text
        if local == "eth0":
            continue
        if not device or not port:
            raise entry.error("a cable needs the neighbour's `name` and `port`")
        cables.append((Port(name, local), Port(device, port), Location(entry.file, entry.line)))
    return cables
