"""A switch's own frr.conf, as lines that upstream FRR takes in a lab."""

import re

from ...analysis.frr.config import statements_of
from ...common.secrets import hide_secrets
from ...model.errors import Origin
from ...model.topology import NodeFile
from ..frr_files import cleaned
from .switch import Line, Omitted

MAX_PATHS = 256
"""The most equal paths that upstream's packages are built for."""

_PLATFORM = re.compile(
    r"(no )?(agentx|fpm|log|debug|banner|password|enable password|username|domainname|allow-external-route-update"
    r"|service (password-\S+|advanced-vty|terminal-length|integrated-vtysh-config|cputime-\S+|walltime-\S+)"
    r"|zebra (nexthop|nexthop-group|dplane|work-queue|zapi-packets)|ptm-enable|smux|bmp mirror"
    r"|bgp (multiple-instance|config-type|snmp|input-queue-limit|output-queue-limit|send-extra-data))( .*)?"
    r"|ip(v6)? route .* (vrf mgmt|eth0)( .*)?|Building configuration\.*|Current configuration ?:.*"
    r"|[\w.-]+@[\w.-]+:\S*[$#]( .*)?|[\w.-]+# ?(sh.*)?"
)
# Each block that serves the platform, with the lines that belong to it even if they are not indented.
_PLATFORM_BLOCKS = {
    r"vrf mgmt": r"ip(v6)? (route|nht|protocol|router-id) .*",
    r"interface (mgmt|eth0|Management0|\S+ vrf mgmt)": r"(ip(v6)? (address|nd)|description|link-detect|shutdown).*",
    r"router \S+( \S+)? vrf mgmt": r"(neighbor|network|redistribute|address-family|bgp router-id|maximum-paths) .*",
    r"line vty": r"(exec-timeout|login|(ipv6 )?access-class).*",
    r"bmp targets \S+": r"bmp .*",
}
_RESPELT = (
    (r"(no )?ip ((?:ext|large-)?community-list|as-path access-list) (.*)", r"\1bgp \2 \3"),
    (r"address-family evpn", "address-family l2vpn evpn"),
    (r"(bgp (?:ext|large-)?community-list standard .* (?:permit|deny)|set community) internet", r"\1 0:0"),
    (r"(neighbor \S+) ttl-security-hops (\d+)", r"\1 ttl-security hops \2"),
)
_VENDOR = "only the vendor's build of FRR has this"
# The reason, and whether forwarding could depend on the line.
_NAMED = (
    (r"neighbor \S+ password \S+ encrypted", "this password is encrypted, so the session runs without one", False),
    (r"bgp enforce-first-as", "FRR 8.4 has this only for one neighbour at a time", False),
    (r"(no )?(bgp )?(nhg-per-origin|advertise-origin|soo-source .*|per-source-nhg.*)", _VENDOR, True),
    (r"install backup-path.*", "backup paths are not installed ahead of a failure", False),
    (r"(no )?bfd offload.*|offload-mode.*", "BFD runs in software", False),
    (r"import vrf mgmt|.* nexthop-vrf mgmt( .*)?", "the management VRF is left out, with the routes to it", False),
)
_PATHS = re.compile(r"(maximum-paths (?:ibgp )?)(\d{1,9})(.*)")


def frr_lines(file: NodeFile, *, eth0_is_management: bool = True) -> tuple[list[Line], list[Omitted]]:
    """The file's lines without those for the platform, and the lines that upstream FRR cannot follow.

    A line that is not known here goes to FRR as it is. If FRR rejects it, that is a finding.
    """
    text = cleaned(file).content.decode(errors="replace").replace("\xa0", " ")
    blocks = {statement.line: statement.block for statement in statements_of(text)}
    lines: list[Line] = []
    omitted: list[Omitted] = []
    skipped: _Block | None = None
    for number, raw in enumerate(text.split("\n"), start=1):
        command = " ".join(raw.split())
        if not command or command[0] in "!#":
            continue
        depth = len(raw) - len(raw.lstrip())
        if skipped and skipped.holds(command, depth, blocks.get(number)):
            skipped = None if skipped.ends_at(command, depth) else skipped
            continue
        skipped = None
        origin = Origin(file.source, number, hide_secrets(command))
        is_data_port = not eth0_is_management and "eth0" in command.split() and "vrf mgmt" not in command
        inside = next((own for opener, own in _PLATFORM_BLOCKS.items() if re.fullmatch(opener, command)), None)
        if inside and not is_data_port:
            skipped = _Block(blocks.get(number), depth, inside)
            if command.startswith("router"):
                omitted.append(Omitted(origin.text, origin, "routing in the management VRF is left out", False))
        elif named := next((each for each in _NAMED if re.fullmatch(each[0], command)), None):
            omitted.append(Omitted(origin.text, origin, named[1], named[2]))
        elif is_data_port or not _PLATFORM.fullmatch(command):
            lines.append(Line(" " * depth + upstream(command), origin))
    if lines and lines[-1].text.strip() == "end":
        lines.pop()
    return lines, omitted


def upstream(command: str) -> str:
    """The command as FRR 8.4 and 10.3 both spell it."""
    if paths := _PATHS.fullmatch(command):
        return f"{paths[1]}{min(int(paths[2]), MAX_PATHS)}{paths[3]}"
    for old, new in _RESPELT:
        if match := re.fullmatch(old, command):
            command = match.expand(new)
    return command


class _Block:
    """A block that is being left out. FRR ignores indentation, so a doubtful line is kept, for FRR to judge."""

    def __init__(self, block: tuple[str, ...] | None, depth: int, own_lines: str) -> None:
        self._block, self._depth, self._own_lines = block, depth, own_lines

    def holds(self, command: str, depth: int, block: tuple[str, ...] | None) -> bool:
        if command.startswith("exit"):
            return True
        return block == self._block and (depth > self._depth or bool(re.fullmatch(f"(no )?{self._own_lines}", command)))

    def ends_at(self, command: str, depth: int) -> bool:
        return command == "exit-vrf" or (command == "exit" and depth <= self._depth)
