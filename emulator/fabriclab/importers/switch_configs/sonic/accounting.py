"""What becomes of the tables and fields that are not translated: harmless ones pass, and all others are named."""

import re
from collections.abc import Iterator

from ....common.secrets import fingerprinted
from ....model.errors import Origin
from ..switch import Omitted, Switch
from .tables import Item

_HARMLESS_TABLES = re.compile(
    "|".join(
        (
            # Logins and services
            r"AAA\w*|TACPLUS\w*|RADIUS\w*|LDAP\w*|USER\w*|PASSW_HARDENING|SSH\w+|FIPS|BANNER\w*|SERIAL_CONSOLE",
            r"CONSOLE_\w+|NTP\w*|DNS\w*|SYSLOG\w*|SNMP\w*|LLDP\w*|PTP\w*|ZTP\w*|KUBERNETES\w*|LOGGER|LOGGING|CLOCK",
            r"TELEMETRY\w*|GNMI\w*|GRPC\w*|REST_?(API|SERVER)|DHCP\w*|BMP|MGMT_\w+|SECURITY_PROFILES|LOCAL_USERS",
            r"FEATURE|CONTAINER_FEATURE|SYSTEM_DEFAULTS|VERSIONS|AUTO_TECHSUPPORT\w*|KDUMP|COREDUMP|WARM_RESTART",
            # Counters and copies
            r"CRM|FLEX_COUNTER\w*|FLOW_COUNTER\w*|DEBUG_\w+|SFLOW\w*|MIRROR_SESSION|WATERMARK_TABLE|TAM_\w+|DTEL\w*",
            r"WJH\w*|EVENT\w*|MEMORY_STATISTICS|HIGH_FREQUENCY_TELEMETRY\w*|THRESHOLD_TABLE|SYSTEM_HEALTH\w*|RATES",
            r"SUPPRESS_ASIC_SDK_HEALTH_EVENT|HEARTBEAT|STORMOND_CONFIG|XCVRD_LOG|BFD_GLOBALS|HOST_FEATURE|EVERFLOW\w*",
            # Queues and buffers
            r"BUFFER_\w+|QUEUE|SCHEDULER|WRED_PROFILE|PORT_QOS_MAP|CABLE_LENGTH|PFC_\w+|MAP_PFC_\w+|\w+_TO_\w+_MAP",
            r"\w*LOSSLESS_\w+|COPP_\w+|POLICER|(PORT_)?STORM_CONTROL|ASIC_TABLE|PERIPHERAL_TABLE|SWITCH_TRIMMING|QOS_\w+",
            # The hardware
            r"BREAKOUT_(CFG|PORTS)|PORT_GROUP|HARDWARE|SWITCH|SWITCH_(HASH|RESOURCE|FAST_LINKUP)|ECMP_LOADSHARE_\w+",
            r"FABRIC_(MONITOR|PORT)|ASIC_SENSORS|DEVICE_RUNTIME_METADATA|NEIGH_GLOBAL|LINK_STATE_DAMPING|IP_HELPER\w*",
            # These do nothing until another table refers to them.
            r"DEVICE_NEIGHBOR(_METADATA)?|ROUTE_MAP_SET|ACL_TABLE_TYPE|MACSEC_PROFILE|POLICY_(SECTIONS_)?TABLE",
            r"CLASSIFIER_TABLE|NAT_GLOBAL|BGP_BBR|PORT_ACL_\w+|EVPN_MH_GLOBAL",
        )
    )
)
_ROUTED = r"(VLAN_SUB_|VLAN_|PORTCHANNEL_|LOOPBACK_)?INTERFACE"
_HARMLESS_FIELDS = {
    r".*": r"description|desc|policy_desc",
    r"DEVICE_METADATA": r".*",
    r"PORT": r"lanes|index|fec|autoneg|adv_\w+|\w*interface_type\w*|link_training|\w*unreliable_los|pfc_asym|subport"
    r"|role|asic_port_name|core_\w+|num_voq|valid_speeds|parent_port|media_type|dom_polling|laser_freq|tx_power|mode"
    r"|dhcp_rate_limit|preemphasis|idriver|ipredriver|pt_\w+|link_event_damping\w*|fast_linkup|oper_status|mux_cable",
    r"PORTCHANNEL": r"fast_rate|lacp_key|mode|mix_speed|name",
    r"VLAN": r"dhcp\w+|alias|autostate|host_ifname",
    _ROUTED: r"scope|family|secondary|nat_zone|grat_arp|dhcp\w+",
    r"VRF": r"enabled",
    r"MCLAG_\w+": r"keepalive_interval|session_timeout|delay_restore|if_type",
    r"VXLAN_TUNNEL": r"ttl_mode|qos-mode|dscp|src_intf",
    r"BGP_(NEIGHBOR|PEER_GROUP)": r"shutdown_message",
    r"BGP_GLOBALS": r"(read|write)_quanta|coalesce_time|default_subgroup_pkt_queue_max|default_show_hostname"
    r"|route_map_process_delay",
    r"BGP_GLOBALS_AF": r"dad-\S+",
}
_EVEN = "flows are spread evenly over equal paths"
_BLOCKING = "spanning tree does not run, so no port blocks"
# The first pattern that fits `TABLE` or `TABLE field` gives the reason, and says whether forwarding could depend on it.
_NAMED = (
    (r"(PIM|IGMP|MLD|CFG_L2MC|L2MC)\w*", "only unicast is checked", False),
    (r"(FG_NHG|PBH|ARS)\w*", _EVEN, False),
    (r"STP\w*", _BLOCKING, False),
    (r"UDLD\w*|ERR_DISABLE\w*|LINK_STATE_TRACKING\w*|INTF_TRACKING\w*", "nothing shuts a port down by itself", False),
    (r"BGP_(MONITORS|SENTINELS)", "sessions that only watch the switch's routes are left out", False),
    (r"BGP_ALLOWED_PREFIXES", "the image's allow lists are not reproduced", True),
    (r"(BGP_(INTERNAL|VOQ_CHASSIS)|VOQ|SYSTEM_PORT|CHASSIS|asic\d)\w*", "a chassis's ASICs are not emulated", True),
    (r"MUX_\w+|PEER_SWITCH|TUNNEL|SUBNET_DECAP", "dual-ToR cables and IP-in-IP tunnels are not emulated", True),
    (r"VNET\w*|\w+ vnet_name", "VNET routing is not emulated", True),
    (r"(STATIC_)?NAP?T\w*", "NAT is not emulated", True),
    (r"VRRP\w*", "VRRP is not emulated", True),
    (r"OSPF\w*|ISIS\w*", "these tables are not translated; supply the switch's frr.conf", True),
    (r"SRV6\w*|\w+ mpls", "segment routing and MPLS are not emulated", True),
    (r"PORT macsec", "MACsec does not run, so the port works whether or not the keys agree", False),
    (r"STATIC_ROUTE bfd", "the route is installed without BFD, which FRR 8.4 lacks for it", False),
    (r"POLICY_BINDING_TABLE \w+", "policies that forward or filter are not emulated", True),
    (r"BFD_\w+|\w+ bfd_\w+", "BFD runs with FRR's default timers, on BGP sessions only", False),
    (r"BGP_DEVICE_GLOBAL_AF|\w+ install_backup_path", "backup paths are not installed ahead of a failure", False),
    (r"BGP_DEVICE_GLOBAL \S+", "the image's policy for this is not reproduced", True),
    (r"\w+ \S*\|\S*", "SONiC ignores this entry: no table defines its VRF or its family, or its key is misspelt", True),
    (r"\w+ \S+", "fabriclab does not translate this field; check its spelling", True),
    (r".*", "fabriclab does not translate this table; check its spelling and letter case", True),
)
# A field that has one of these values asks for nothing.
_DEFAULTS = {"tpid": "0x8100", "learn_mode": "hardware", "loopback_action": "forward", "v4": "true", "v6": "true"}
_DEFAULTS |= {"idf_isolation_state": "unisolated", "admin_status": "up"}
_NOTHING = ("", "false", "disable", "disabled", "off", "none")


def note(switch: Switch, item: Item, why: str, *, harmless: bool = False) -> None:
    origin = item.origin
    switch.omitted.append(Omitted(origin.text, origin, why, not harmless))


def account(root: Item, switch: Switch) -> None:
    if not (root / "NAT_GLOBAL" / "Values" / "admin_mode").flag():
        for name in ("STATIC_NAT", "STATIC_NAPT", "NAT_POOL", "NAT_BINDINGS"):
            (root / name).skip()
    for name in ("bgp", "swss", "syncd", *(("teamd",) if (root / "PORTCHANNEL").children else ())):
        if (state := root / "FEATURE" / name / "state").text.lower() in ("disabled", "always_disabled"):
            note(switch, state, "the switch would not run this service, but the lab does")
    for binding in root / "POLICY_BINDING_TABLE":
        for key, policy in binding.children.items():
            policy.is_read = binding.key == "CtrlPlane" or bool(re.search("QOS|MONITORING|COPP", key))
    switch.settings = {origin.text: origin for origin in _read(root)}
    alike: dict[str, list[Item]] = {}
    for subject, item in _unread(root):
        alike.setdefault(subject, []).append(item)
    for subject, items in alike.items():
        why, matters = next(each[1:] for each in _NAMED if re.fullmatch(each[0], subject, re.DOTALL))
        # Under a name that is not known, a value may be a credential. Its fingerprint lets a diff see a change.
        origin, values = items[0].holding("").origin, " ".join(sorted(x for item in items for x in _values(item)))
        name = min(item.holding("").origin.text for item in items)
        switch.omitted.append(Omitted(f"{name} {fingerprinted(values)}", origin, why, matters))
    switch.omitted = sorted(set(switch.omitted), key=lambda each: (each.origin.file, each.origin.line, each.why))


def _read(item: Item) -> Iterator[Origin]:
    for child in item.children.values():
        if child.is_read:
            yield from _read(child) if child.children else [child.origin]


def _values(item: Item) -> Iterator[str]:
    yield f"{item.path} {item.text}"
    for child in item.children.values():
        yield from _values(child)


def _unread(root: Item) -> Iterator[tuple[str, Item]]:
    """A table that nothing has read is named once, and so is a field that many entries have."""
    for name, table in root.children.items():
        if _HARMLESS_TABLES.fullmatch(name) or not (table.children or table.value):
            continue
        if not table.is_read or table.value:
            yield name, table
            continue
        harmless = "|".join(fields for tables, fields in _HARMLESS_FIELDS.items() if re.fullmatch(tables, name))
        for entry in table.children.values():
            if not entry.is_read or entry.value:
                yield f"{name} {'_'.join(entry.key.split())}|", entry
                continue
            for key, each in entry.children.items():
                asks_nothing = each.text.lower() in ((_DEFAULTS[key],) if key in _DEFAULTS else _NOTHING)
                if not (each.is_read or asks_nothing or re.fullmatch(harmless, key, re.I)):
                    yield f"{name} {key}", each
