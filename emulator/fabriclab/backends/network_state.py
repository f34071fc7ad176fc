"""The state that a node's network namespace starts in."""

import socket
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..model.fabric import NodeKind
from ..model.kernel import LOCAL_TABLE
from ..model.topology import NodeSpec
from .linux import in_network
from .netlink import (
    ACKNOWLEDGE,
    DELETE_NEXTHOP,
    DELETE_ROUTE,
    FRR_PROTOCOLS,
    GET_NEXTHOP,
    GET_ROUTE,
    IFF_UP,
    ROUTE,
    Message,
    Netlink,
    attribute,
    attributes,
)

HASH_SEED = "net.ipv4.fib_multipath_hash_seed"
_BRIDGE = "fabric-bridge"
_FIVE_TUPLE = 0x37
_KERNEL = 2  # RTPROT_KERNEL
_NEXTHOP_HEADER, _NHA_ID = bytes(8), 1
_ROUTE_KEYS = (1, 2, 6, 15)  # RTA_DST, RTA_SRC, RTA_PRIORITY, RTA_TABLE
_ROUTER_SOLICITATION, _ALL_ROUTERS = bytes([133]) + bytes(7), "ff02::2"


def starting_sysctls(node: NodeSpec) -> dict[str, str]:
    """The sysctls that we set before the node's own. A new namespace would inherit some of them from the machine."""
    sysctls = {"net.ipv4.ip_forward": "1"}
    for scope in ("all", "default"):
        sysctls[f"net.ipv4.conf.{scope}.rp_filter"] = "0"
        sysctls[f"net.ipv6.conf.{scope}.accept_dad"] = "0"
        sysctls[f"net.ipv6.conf.{scope}.disable_ipv6"] = "1" if node.kind is NodeKind.BRIDGE else "0"
    for family in ("ipv4", "ipv6"):
        sysctls[f"net.{family}.fib_multipath_hash_fields"] = str(_FIVE_TUPLE)
        sysctls[f"net.{family}.fib_multipath_hash_policy"] = "3"
    # With one seed for all, the second tier would send everything that it gets the same way.
    sysctls[HASH_SEED] = str(zlib.crc32(node.name.encode()) or 1)
    return sysctls


def write_sysctls(network: int, sysctls: Mapping[str, str]) -> dict[str, str]:
    """Set the sysctls, and return the cause of each failure by key."""
    failures = {}
    with in_network(network):
        for key, value in sysctls.items():
            # As in sysctl(8), the dotted form writes the dot of an interface's name as a slash.
            path = Path(key if key.startswith("net/") else key.translate(str.maketrans("./", "/.")))
            if path.parts[:1] != ("net",) or ".." in path.parts:
                failures[key] = "a node can set only net.* sysctls"
                continue
            try:
                ("/proc/sys" / path).write_text(value)
            except OSError as error:
                failures[key] = str(error.strerror).lower()
    return failures


def solicit_routers(network: int, ports: Collection[str]) -> None:
    """Have the routers at both ends of each port advertise themselves now: the node hears its own multicast too.

    An unnumbered session starts only once each end has heard the other, and zebra advertises every 10 s.
    """
    kind = socket.SOCK_RAW | socket.SOCK_NONBLOCK
    with in_network(network), suppress(OSError), socket.socket(socket.AF_INET6, kind, socket.IPPROTO_ICMPV6) as icmp:
        icmp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
        for port in ports:
            with suppress(OSError):  # It is down, or has no IPv6.
                icmp.sendto(_ROUTER_SOLICITATION, (_ALL_ROUTERS, 0, 0, socket.if_nametoindex(port)))


def lacks_ipv6_gateway(network: int) -> bool:
    """Whether the node has a global IPv6 address, and no default route."""
    with in_network(network), suppress(FileNotFoundError):
        addresses, routes = (Path("/proc/thread-self/net", name).read_text() for name in ("if_inet6", "ipv6_route"))
        is_global = any(row.split()[3] == "00" for row in addresses.splitlines())
        return is_global and not any(row.startswith(f"{0:032} 00") and row[-3:] != " lo" for row in routes.splitlines())
    return False


def bridge_ports(network: int, ports: Collection[str]) -> None:
    from pyroute2 import IPRoute

    with in_network(network), IPRoute() as netlink:
        if not netlink.link_lookup(ifname=_BRIDGE):
            netlink.link("add", ifname=_BRIDGE, kind="bridge", br_mcast_snooping=0, state="up")
        indexes = {link.get("ifname"): link["index"] for link in netlink.get_links()}
        for port in ports:
            netlink.link("set", index=indexes[port], master=indexes[_BRIDGE])


def clear_network(network: int, ports: Collection[str]) -> None:
    """Forget what software configured, as a reboot would. A container's management port is left alone."""
    from pyroute2 import IPRoute

    with in_network(network), IPRoute() as netlink:
        foreign, links = set(), list(netlink.get_links())
        was_up = {link.get("ifname") for link in links if link["flags"] & IFF_UP}
        for link in links:
            if link.get("ifname") in (*ports, "lo"):
                continue
            if link.get("link_netnsid") is None:
                _delete(netlink.link, index=link["index"])
            else:
                foreign.add(link["index"])
        for address in list(netlink.get_addr()):
            own = address.get("local") or address.get("address")
            if address["index"] not in foreign and not _is_automatic(own):
                # With a peer, `address` is the peer's, and IPv4 wants both.
                ends = {"local": own, "address": address.get("address")}
                _delete(netlink.addr, index=address["index"], prefixlen=address["prefixlen"], **ends)
        for family in (socket.AF_INET, socket.AF_INET6):
            _clear_routing(netlink, family, foreign)
        for link in netlink.get_links():
            if link.get("ifname") in was_up:  # A bond shuts the members that it loses.
                netlink.link("set", index=link["index"], state="up")
    _clear_nexthops(network)


def sweep_routes(network: int) -> None:
    """Delete a dead zebra's routes. A new one means to, but on a fast machine it looks before it has read them."""
    with Netlink(network) as kernel:
        for family in (socket.AF_INET, socket.AF_INET6):
            for route in kernel.dump(GET_ROUTE, ROUTE.pack(family, *bytes(8))):
                *header, protocol, scope, kind, _ = ROUTE.unpack_from(route.body)
                if protocol in FRR_PROTOCOLS:
                    found = attributes(route.body, ROUTE.size)
                    key = b"".join(attribute(each, found[each]) for each in _ROUTE_KEYS if each in found)
                    body = ROUTE.pack(*header, protocol, scope, kind, 0) + key
                    with suppress(ProcessLookupError):  # It went with another route to its prefix.
                        kernel.change(Message(DELETE_ROUTE, ACKNOWLEDGE, body))


def _clear_routing(netlink: Any, family: int, foreign: Collection[int]) -> None:
    for route in list(netlink.get_routes(family=family)):
        if route["proto"] != _KERNEL and route.get("oif") not in foreign:
            keys = ("family", "table", "dst", "dst_len", "src", "src_len", "tos", "priority", "proto", "scope", "type")
            _delete(netlink.route, **{key: route.get(key) for key in keys if route.get(key) is not None})
    rules = list(netlink.get_rules(family=family))
    for rule in rules:
        if rule.get("protocol") != _KERNEL:
            _delete(netlink.rule, family=family, **{key: rule.get(key) for key in ("priority", "table", "action")})
    # Scripts that set up VRFs often move the rule for the local table behind the VRFs' own.
    if not any(rule.get("protocol") == _KERNEL and rule.get("table") == LOCAL_TABLE for rule in rules):
        netlink.rule("add", family=family, priority=0, table=LOCAL_TABLE, protocol=_KERNEL)


def _clear_nexthops(network: int) -> None:
    """Delete the nexthop objects that no port took along when it went down, such as those of an FDB."""
    with Netlink(network) as kernel:
        for listed in kernel.dump(GET_NEXTHOP, _NEXTHOP_HEADER):
            identifier = attribute(_NHA_ID, attributes(listed.body, len(_NEXTHOP_HEADER))[_NHA_ID])
            with suppress(FileNotFoundError):  # A group goes with its last member.
                kernel.change(Message(DELETE_NEXTHOP, ACKNOWLEDGE, _NEXTHOP_HEADER + identifier))


def _delete(kind: Callable[..., object], **keys: object) -> None:
    from pyroute2 import NetlinkError

    with suppress(NetlinkError):  # It went with something deleted before, or the kernel keeps it.
        kind("del", **keys)


def _is_automatic(address: str) -> bool:
    return address in ("127.0.0.1", "::1") or (address.startswith("fe80::") and "ff:fe" in address)
