"""What becomes of the settings that are not translated: harmless ones pass, and all others are named."""

import re
from dataclasses import replace

from ....model.errors import Origin
from ..switch import Omitted, Switch
from .settings import Setting, redacted

_PEER = r"vrf \S+ router bgp (neighbor|peer-group) \S+"
_HARMLESS = (
    r"qos|platform",
    r"service (ntp|dns|syslog|snmp-server|lldp|ptp|synce|telemetry|dhcp-server6?|dhcp-relay6?|control)",
    r"system (aaa|api|cli|config (auto-save|apply)|counter|date-time|dns|docker|health|hostname|lldp|log|message|ntp)",
    r"system (port-mirror|reboot|security|serial-console|sflow|snmp-server|ssh-server|syslog|telemetry|timezone|wjh)",
    r"system (acl mode|control-plane policer|contact|location|grpc-tunnel|gnmi-server|tech-support|ztp)",
    r"system control-plane trap (?!(arp|bfd|bgp|ospf|lacp|icmp6-neigh)\S* \S+ (off|disabled))\S+",
    r"system global (reserved|anycast-mac|anycast-id|fabric-mac|fabric-id|arp|nd|l3svd|svi-force-up)",
    r"system forwarding (programming|profile|hash-seed|lag-hash|host-route-preference|resource-mode|packet-trim)",
    r"interface \S+ (description|qos|telemetry|lldp|ptp|synce|pps|sflow|storm-control|rate-limit)",
    r"interface \S+ link (auto-negotiate|duplex|fec|lanes|fast-linkup|module|flap-protection|phy-\S+|tx-squelch)",
    r"interface \S+ bond (lacp-rate|up-delay|down-delay)",
    r"interface \S+ bridge domain \S+ (stp|learning (on|enabled))",
    r"interface peerlink bridge domain \S+ learning",
    r"interface \S+ (ip|ipv6) neighbor-discovery",
    r"system link flap-protection",
    r"bridge domain \S+ (type vlan-aware|encap 802.1Q|stp|multicast|ageing|untagged|svi-force-up)",
    r"bridge domain \S+ vlan \S+ (multicast|ptp|vni \S+ mac-learning)",
    r"mlag (backup|peer-ip|priority|init-delay|debug|mac-address)",
    r"nve vxlan (encapsulation dscp|decapsulation dscp|mac-learning|arp-nd-suppress|ageing)",
    r"nve vxlan flooding (enable|state|head-end-replication)",
    r"evpn (dad|route-advertise nexthop-setting|multihoming segment)",
    r"router (password-obfuscation|bgp queue-limit|vrr|ptm|bfd offload)",
    r"(\S+ )*(pim|igmp|vrrp|pbr|adaptive-routing|dhcp-client|port-security|dot1x) (enable off|state disabled)",
    r"router policy \S+ \S+ (rule \S+ )?description",
    rf"{_PEER} (description|enable on|state enabled)",
    r"vrf \S+ (table|ptp|dhcp-server-v[46]|router ospf log)",
    r"vrf \S+ router bgp timers (connection-retry|route-advertisement)",
    r"acl \S+ rule \S+ remark",
    r"system forwarding cut-through|interface \S+ latency-measurement",
    r"evpn multihoming shared-l[23]-groups",
    # These spell a default out, as a file that was saved with all its defaults does.
    r"nve vxlan port 4789|(\S+ )*(enable|state) auto|vrf default loopback ip address (127\.0\.0\.1/8|::1/128)",
    rf"({_PEER} graceful-shutdown|(\S+ )*(nhg-per-origin|advertise-origin)) ((enable|state) )?(off|disabled)",
    r"(interface \S+ dot1x \S+|(system )?maintenance (\S+ )*mode) (off|disabled)",
)
_MULTICAST = "only unicast is checked"
# The first pattern that fits gives the reason, and says whether forwarding could depend on the setting.
_NAMED = (
    (r"(interface \S+ |vrf \S+ )?(router|ip|ipv4) (pim|igmp)", _MULTICAST, False),
    (r"(interface \S+ )?router adaptive-routing", "flows are spread evenly over equal paths", False),
    (r"system forwarding (ecmp-\S+|resilient-hash)", "flows are spread evenly over equal paths", False),
    (r"vrf \S+ router static .* bfd", "the route is installed without BFD, which FRR 8.4 lacks for it", False),
    (r"system dot1x radius", "802.1X does not run, and matters only on the ports that turn it on", False),
    (r"evpn mac-vrf-soo", "FRR 8.4 has no site of origin for EVPN", False),
    (r"(interface \S+ (ip|ipv4|ipv6)|router) vrrp", "VRRP is not emulated", True),
    (r"(interface \S+ )?router (pbr|nexthop(-| )group)", "policy-based routing is not emulated", True),
    (r".* flooding multicast-group", "flooding through a multicast group is not emulated", True),
    (r"interface \S+ (ip|ipv4|ipv6) (address dhcp6?|dhcp-client)", "no DHCP server runs in the lab", True),
    (r"system nat|acl \S+ rule \S+ action (source|dest)-nat", "NAT is not emulated", True),
    (r"acl \S+ rule \S+ match", "this match is not emulated, so its rule is left out", True),
    (rf"{_PEER} graceful-shutdown|.* soo-source|.* nhg-per-origin", "only Cumulus's build of FRR has this", True),
    (r"system config snippet (ifupdown2_eni|\S+ file \S*(acl|frr|network)\S*)", "this snippet is not read", True),
    (r"system config snippet", "this snippet is not read", False),
    (r"system (global|control-plane|forwarding|link\S*|dot1x|maintenance)", "fabriclab does not translate this", True),
    (r"system|service", "this service of the switch does not run in the lab", False),
    (r".*", "fabriclab does not translate this; check its spelling", True),
)
_IS_HARMLESS = re.compile(f"(?:{'|'.join(_HARMLESS)})(?: |$)")


def note(switch: Switch, setting: Setting, why: str, *, harmless: bool = True) -> None:
    switch.omitted.append(Omitted(redacted(setting.path), setting.origin, why, not harmless))


def credential(switch: Switch, setting: Setting) -> Setting:
    """A password, unless the switch hid it when it wrote the file."""
    value = setting.value
    if re.fullmatch(r"\*+|\$nvsec\$.*", value.word):
        note(switch, value, "the file hides this password, so it cannot be compared with the other end's")
        return setting.child("")
    return value


def account(root: Setting, switch: Switch) -> None:
    switch.settings = {redacted(leaf.path): leaf.origin for leaf in root.leaves() if leaf.is_read}
    for leaf in root.unread():
        path = leaf.path
        if not _IS_HARMLESS.match(path):
            why, matters = next(each[1:] for each in _NAMED if re.match(f"(?:{each[0]})(?: |$)", path, re.DOTALL))
            note(switch, leaf, why, harmless=not matters)
    # The ports of a range share one origin, so that their line is named once.
    first: dict[object, Origin] = {}
    for index, each in enumerate(switch.omitted):
        alike = each.origin.line, re.sub(r"[0-9]+", "", each.setting), each.why
        switch.omitted[index] = replace(each, origin=first.setdefault(alike, each.origin))
    switch.omitted = [*dict.fromkeys(switch.omitted)]
