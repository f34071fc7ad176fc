"""The state that a node's network namespace starts in."""

import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from socket import AF_INET, AF_INET6

from pyroute2 import IPRoute, NetlinkError

from ..model.fabric import NodeKind
from ..model.topology import NodeSpec
from .linux import in_network

BRIDGE = "fabric-bridge"
_FIVE_TUPLE = 0x37
_STOCK_RULES = {AF_INET: (0, 32766, 32767), AF_INET6: (0, 32766)}


def starting_sysctls(node: NodeSpec) -> dict[str, str]:
    """Set before the node's own. A new namespace would otherwise inherit some of these from the machine."""
    sysctls = {"net.ipv4.ip_forward": "1"}
    for scope in ("all", "default"):
        sysctls[f"net.ipv4.conf.{scope}.rp_filter"] = "0"
        sysctls[f"net.ipv6.conf.{scope}.accept_dad"] = "0"
        sysctls[f"net.ipv6.conf.{scope}.disable_ipv6"] = "1" if node.kind is NodeKind.BRIDGE else "0"
    for family in ("ipv4", "ipv6"):
        sysctls[f"net.{family}.fib_multipath_hash_fields"] = str(_FIVE_TUPLE)
        sysctls[f"net.{family}.fib_multipath_hash_policy"] = "3"
    # With one seed for all, the second tier would send everything that it gets the same way.
    sysctls["net.ipv4.fib_multipath_hash_seed"] = str(zlib.crc32(node.name.encode()) or 1)
    return sysctls


def write_sysctls(network: int, sysctls: Mapping[str, str]) -> dict[str, str]:
    """Returns the cause for each that could not be set."""
    failures = {}
    with in_network(network):
        for key, value in sysctls.items():
            parts = key.split("/" if key.startswith("net/") else ".")
            if parts[0] != "net" or ".." in "/".join(parts).split("/"):
                failures[key] = "a node can set only net.* sysctls"
                continue
            try:
                Path("/proc/sys", *(part.replace("/", ".") for part in parts)).write_text(value)
            except OSError as error:
                failures[key] = str(error.strerror).lower()
    return failures


def clear_network(network: int, ports: Collection[str]) -> None:
    """Forget what software configured, as a reboot would. Cabled ports and their link-local addresses stay."""
    with in_network(network), IPRoute() as netlink:
        for link in list(netlink.get_links()):
            if link.get("ifname") not in (*ports, "lo") and link.get(("linkinfo", "kind")) != "veth":
                with suppress(NetlinkError):  # Gone with its parent, or one that the kernel keeps.
                    netlink.link("del", index=link["index"])
        for address in list(netlink.get_addr()):
            if not _is_automatic(address.get("address")):
                with suppress(NetlinkError):  # A secondary address goes with its primary.
                    netlink.addr(
                        "del", index=address["index"], address=address.get("address"), prefixlen=address["prefixlen"]
                    )


def _is_automatic(address: str) -> bool:
    return address in ("127.0.0.1", "::1") or (address.startswith("fe80::") and "ff:fe" in address)
