"""Reading and writing the sysctls of a network namespace, by their path under /proc/sys/net."""

import errno
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ...backends.linux import in_network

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


def steering_sysctls(network: int, interfaces: Iterable[str]) -> dict[str, str]:
    per_interface = (path.format(name) for name in ("all", "default", *interfaces) for path in _PER_INTERFACE)
    return read_sysctls(network, (*_GLOBAL, *per_interface))


def unusual_sysctls(network: int, mtus: Mapping[str, int]) -> dict[str, str]:
    """The rarely changed sysctls that differ from their default. An IPv6 MTU defaults to the interface's, in `mtus`."""
    usual = {path.format(name): value for name in ("all", *mtus) for path, value in _RARE.items()}
    usual |= {f"ipv6/conf/{name}/mtu": str(mtu) for name, mtu in mtus.items()}
    return {path: value for path, value in read_sysctls(network, usual).items() if value != usual[path]}


def carrier_sysctls(network: int, interfaces: Iterable[str]) -> dict[str, str]:
    """The sysctls that `skips_hops_without_carrier` needs."""
    names = ("all", *interfaces)
    return read_sysctls(network, (path.format(name) for name in names for path in _PER_INTERFACE if "linkdown" in path))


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
