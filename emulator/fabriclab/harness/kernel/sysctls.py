"""Reading and writing the sysctls of a network namespace, by their path under /proc/sys/net."""

import errno
import os
import socket
from array import array
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from ...backends.linux import in_network
from ...backends.netlink import IFLA_IFNAME, LINK, attributes, text
from .devices import Device

_ROOT = "/proc/sys/net/"
_NOT_SHOWN = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EIO)  # The last is from a `stable_secret` that is not set.
_GLOBAL = (
    "ipv4/ip_forward",
    "ipv4/fib_multipath_hash_policy",
    "ipv4/fib_multipath_hash_fields",
    "ipv4/fib_multipath_hash_seed",
    "ipv4/fib_multipath_use_neigh",
    "ipv6/fib_multipath_hash_policy",
    "ipv6/fib_multipath_hash_fields",
)
_PER_INTERFACE = (
    "ipv4/conf/{}/forwarding",
    "ipv4/conf/{}/rp_filter",
    "ipv4/conf/{}/proxy_arp",
    "ipv4/conf/{}/ignore_routes_with_linkdown",
    "ipv6/conf/{}/forwarding",
    "ipv6/conf/{}/force_forwarding",
    "ipv6/conf/{}/disable_ipv6",
    "ipv6/conf/{}/proxy_ndp",
    "ipv6/conf/{}/ignore_routes_with_linkdown",
)
# Few nodes change these, so they are recorded only where they differ from Linux's default.
_RARE = {
    "ipv4/ip_default_ttl": "64",
    "ipv4/conf/{}/arp_ignore": "0",
    "ipv4/conf/{}/arp_filter": "0",
    "ipv4/conf/{}/accept_local": "0",
    "ipv6/conf/{}/hop_limit": "64",
}
_IFLA_AF_SPEC = 26
# By address family and attribute, the place of each setting in a link message's array. See linux/ip.h and linux/ipv6.h.
_IN_LINK_MESSAGES = {
    (socket.AF_INET, 1): {
        "ipv4/conf/{}/forwarding": 0,
        "ipv4/conf/{}/proxy_arp": 2,
        "ipv4/conf/{}/rp_filter": 7,
        "ipv4/conf/{}/arp_filter": 12,
        "ipv4/conf/{}/arp_ignore": 18,
        "ipv4/conf/{}/accept_local": 22,
        "ipv4/conf/{}/ignore_routes_with_linkdown": 28,
    },
    (socket.AF_INET6, 2): {
        "ipv6/conf/{}/forwarding": 0,
        "ipv6/conf/{}/hop_limit": 1,
        "ipv6/conf/{}/mtu": 2,
        "ipv6/conf/{}/proxy_ndp": 22,
        "ipv6/conf/{}/disable_ipv6": 26,
        "ipv6/conf/{}/ignore_routes_with_linkdown": 39,
        "ipv6/conf/{}/force_forwarding": 59,
    },
}


def read_sysctls(network: int, paths: Iterable[str]) -> dict[str, str]:
    """Read sysctls, leaving out any that this kernel lacks or will not show."""
    values = {}
    with in_network(network):
        for path in paths:
            try:
                descriptor = os.open(_ROOT + path, os.O_RDONLY)
                try:
                    values[path] = os.read(descriptor, 256).decode().strip()
                finally:
                    os.close(descriptor)
            except OSError as error:
                if error.errno not in _NOT_SHOWN:
                    raise
    return values


def write_sysctls(network: int, values: Mapping[str, str]) -> None:
    present = read_sysctls(network, values)
    with in_network(network):
        for path, value in values.items():
            if present.get(path, value) != value:
                with open(_ROOT + path, "w") as setting:  # noqa: PTH123
                    setting.write(value)


def link_sysctls(link_messages: Iterable[bytes]) -> dict[str, str]:
    """The interfaces' sysctls. Their files under /proc take longer to open, the more nodes there are."""
    values: dict[str, str] = {}
    for body in link_messages:
        found = attributes(body, LINK.size)
        name, families = text(found[IFLA_IFNAME]), attributes(found.get(_IFLA_AF_SPEC, b""))
        for (family, kind), places in _IN_LINK_MESSAGES.items():
            settings = array("i", attributes(families.get(family, b"")).get(kind, b""))
            values |= {path.format(name): str(settings[at]) for path, at in places.items() if at < len(settings)}
    return values


def carrier_sysctls(network: int) -> dict[str, str]:
    """What `skips_hops_without_carrier` needs, besides those of the interfaces."""
    return read_sysctls(network, ["ipv4/conf/all/ignore_routes_with_linkdown"])


def recorded_sysctls(network: int, of_links: Mapping[str, str], links: Collection[Device]) -> dict[str, str]:
    """Those that steer packets, and the rarely changed ones that differ from their default."""
    shared = [*_GLOBAL, *(path.format(name) for name in ("all", "default") for path in _PER_INTERFACE)]
    usual = {path.format("all"): value for path, value in _RARE.items()}
    values = {**of_links, **read_sysctls(network, (*shared, *usual))}
    ethernet = [link for link in links if link.ethernet]
    usual |= {path.format(link.name): value for link in ethernet for path, value in _RARE.items()}
    usual |= {f"ipv6/conf/{link.name}/mtu": str(link.mtu) for link in ethernet}
    steering = *shared, *(path.format(link.name) for link in links for path in _PER_INTERFACE)
    unusual = (path for path, value in usual.items() if values.get(path, value) != value)
    return {path: values[path] for path in (*steering, *unusual) if path in values}


def interface_sysctls(network: int, interface: str) -> dict[str, str]:
    """Every setting of one interface."""
    paths: list[str] = []
    with in_network(network):
        for folder in (f"ipv4/conf/{interface}/", f"ipv6/conf/{interface}/"):
            with suppress(FileNotFoundError):
                paths += [folder + entry.name for entry in os.scandir(_ROOT + folder)]
    return read_sysctls(network, paths)


def skips_hops_without_carrier(sysctls: Mapping[str, str], version: int, interface: str) -> bool:
    # IPv6 copies a write to `all` into each interface; IPv4 consults both.
    scopes = (interface, "all") if version == 4 else (interface,)
    return any(sysctls.get(f"ipv{version}/conf/{scope}/ignore_routes_with_linkdown", "0") != "0" for scope in scopes)
