"""Commands such as `post-up`, and the attributes that are not translated: harmless ones pass, and others are named."""

import re
import shlex
from collections.abc import Collection, Iterator
from itertools import pairwise

from ..switch import Line, Omitted, Switch
from .commands import RUN, SHELL_SYNTAX, WRITE, commands_in
from .stanzas import Attribute, Stanza

_HARMLESS = re.compile(
    r"(alias|broadcast|network|preferred-lifetime|address-purge|dad-\S+|dns-\S+|pre-down|down|post-down|scope global"
    r"|mpls-enable (no|off)|address-virtual-ipv6-addrgen|hostname"
    r"|link-(duplex|autoneg|fec|lanes)|(gro|lro|gso|tso|ufo|tx|rx)-offload|rx-vlan-filter|ring-[rt]x"
    r"|bond-(use-carrier|num-grat-arp|num-unsol-na|xmit-hash-policy|miimon|lacp-rate|updelay|downdelay)"
    r"|bond-(ad-sys-priority|ad-actor-sys-prio|lacp-bypass-(period|priority|all-active))"
    r"|mstpctl-\S+|bridge-(stp\S*|bridgeprio|ageing|fd|gcint|hello|maxage|pathcosts|portprios|waitport|maxwait)"
    r"|bridge-(mc\S+|portmc\S+|hashel|hashmax|igmp-\S+|mld-version|vlan-stats|ports-condone-regex|learning)"
    r"|bridge-arp-nd-suppress|bridge-(unicast|multicast|broadcast)-flood( (\S+=)?(on|yes))+"
    r"|(bridge-)?vlan-protocol 802\.1[qQ]"
    r"|vlan-bridge-binding (on|yes)|vxlan-(learning|ageing|purge-remotes|tos|udp-csum|vnifilter|local-tunnelip)"
    r"|vxlan-ttl (0|auto|64|255)|clagd-(enable|priority|backup-ip|args|sys-mac))( .*)?"
)
_UP = "the interface is up only while a port of its VLAN or bridge is"
# The first pattern that fits gives the reason, and says whether forwarding could depend on the attribute.
_NAMED = (
    (r"method dhcp6?", "no DHCP server runs in the lab", True),
    (r"vrrp\S*", "VRRP is not emulated", True),
    (r"vxlan-(mcastgrp|svcnodeip)\S*", "flooding through a multicast group or a service node is not emulated", True),
    (r"bridge-\S+-flood", "the lab's bridges always flood", True),
    (r"vxlan-vni", "a layer 3 VNI without a bridge is not emulated", True),
    (r"(bridge-)?vlan-protocol", "802.1ad is not emulated", True),
    (r"bridge-(access|vids|pvid|allow-untagged)", "this does nothing, unless on a trunk of a VLAN-aware bridge", False),
    (r"clag-id|clagd-\S+", "this does nothing, because clagd is not set up to use it", False),
    (r"link-speed", "only a port has a speed", False),
    (r"bond-(primary\S*|arp-\S+)", "the bond picks its active member by carrier alone", False),
    (r"vlan-bridge-binding|bridge-always-up", _UP, False),
    (r"bridge-l2protocol-tunnel", "only IP is checked", False),
    (r".*", "fabriclab does not translate this here; check its spelling, which must be in lower case", True),
)
_HARMLESS_COMMAND = re.compile(
    r"(true|:|sleep|logger|mstpctl|lldpcli|ptmctl|ifplugd|arping|echo [^>]*)( .*)?|ethtool -[AaCGKk] .*"
    r"|ip l\w* set (dev )?(\S+ (promisc \w+|txqueuelen \d+|alias .*)|promisc \w+ (dev )?\S+)"
)


def account(stanza: Stanza) -> Iterator[Omitted]:
    read = {each.key: each for each in reversed(stanza.attributes) if each.is_read}
    for attribute in stanza.attributes:
        text = f"{attribute.key} {attribute.text}"
        if attribute.is_read or _HARMLESS.fullmatch(text):
            continue
        if used := read.get(attribute.key):
            yield attribute.omitted(f"ifupdown2 uses the value on line {used.origin.line}", harmless=True)
        else:
            why, matters = next(each[1:] for each in _NAMED if re.fullmatch(f"(?:{each[0]})( .*)?", text))
            yield attribute.omitted(why, harmless=not matters)


class Hooks:
    """The `pre-up`, `up` and `post-up` commands. They run after all devices are made, and without a shell."""

    def __init__(self, switch: Switch, stanzas: Collection[Stanza], management: Collection[str]) -> None:
        self._switch, self._management = switch, {*management}
        vrfs = {stanza.name: table.text for stanza in stanzas if (table := stanza.get("vrf-table"))}
        self._vrfs = {word: name for name, table in vrfs.items() for word in (name, table)}

    def add(self, stanza: Stanza) -> None:
        device = self._switch.devices.get(stanza.name)
        for hook in (*stanza.all("pre-up"), *stanza.all("up", "post-up")):
            if device and not device.up:
                continue
            commands = [self._translated(words, hook, stanza) for words in commands_in(hook.text)]
            if None in commands:
                why = "only plain ip, bridge, sysctl and firewall commands run in the lab, and none may make a device"
                self._switch.omitted.append(hook.omitted(why))
            else:
                self._switch.commands += [Line(command, hook.origin) for command in commands if command]

    def _translated(self, words: list[str], hook: Attribute, stanza: Stanza) -> str | None:
        """The command, "" if it need not run, or None if it cannot."""
        text = " ".join(words)
        if write := WRITE.fullmatch(text):
            words = ["sysctl", "-w", f"{write[2]}={write[1]}"]
        if SHELL_SYNTAX.search(text := " ".join(words)):
            return None
        if _HARMLESS_COMMAND.fullmatch(text):
            return ""
        # The management port's DHCP server gives the default route that servers delete.
        if self._management and re.fullmatch(r"ip r\w* del\w* default", text):
            return ""
        is_route = bool(re.match(r"ip( -[46])? r(o|oute)? ", text))
        if self._management & {*re.split(r"[\s/=]", text)} or (is_route and stanza.name in self._management):
            self._switch.omitted.append(hook.omitted("the management network is left out", harmless=True))
            return ""
        # The lab numbers the VRFs' tables itself.
        for index, (key, table) in enumerate(pairwise(words)):
            if key in ("table", "lookup") and table in self._vrfs and is_route:
                words[index : index + 2] = "vrf", self._vrfs[table]
            elif key in ("table", "lookup") and (table in self._vrfs or re.fullmatch(r"1[0-9]{3}", table)):
                return None
        return shlex.join(words) if RUN.fullmatch(text) else None
