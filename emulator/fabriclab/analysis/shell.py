"""Reads `exec` lines and shell scripts without running them, and tells whether a failed command affects forwarding."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from ipaddress import ip_address, ip_interface, ip_network
from itertools import pairwise

from ..model.kernel import MANAGEMENT_INTERFACE, KernelState

Words = tuple[str, ...]

SHELLS = ("sh", "bash", "ash", "dash")
_PREFIXES = re.compile(r"sudo|env|exec|nohup|command|busybox|if|then|else|elif|while|until|do|[!{]|\w+=.*", re.DOTALL)
_COMMAND = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()]*\)|[<>]&|&>|[^;&|()\n])+""", re.DOTALL)


def words_of(command: str) -> Words:
    """The program and its arguments, without `sudo`, variable assignments and shell keywords."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    while words and _PREFIXES.fullmatch(words[0]):
        del words[0]
    return tuple(words)


def program_of(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def commands_in(script: str) -> list[str]:
    """Each simple command, as it is written."""
    text = re.sub(r"(?m)(?:^|[ \t])#[^'\"\n]*$|^[ \t]*#.*", "", script).replace("\\\n", " ")
    return [" ".join(command.split()) for command in _COMMAND.findall(text) if words_of(command)]


def numbered_lines(script: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. One that ends in a backslash is joined with the next."""
    number = 1
    for line in re.split(r"(?<!\\)\n", script):
        yield number, " ".join(line.replace("\\\n", " ").split())
        number += line.count("\n") + 1


def shell_operand(words: Sequence[str]) -> tuple[str, bool] | None:
    """The script that a shell is told to run, and whether it is inline text rather than a path."""
    if program_of(words) not in SHELLS:
        return None
    inline = False
    for previous, word in pairwise(words):
        if word.startswith("-"):
            inline |= not word.startswith("--") and "c" in word
        elif not re.fullmatch(r"-\w*o", previous):
            return word, inline
    return None


KERNEL_REFUSAL = re.compile(r"RTNETLINK answers|Cannot find device|SIOC[A-Z]+:")
"""Error messages that only a program that configures the network prints."""
KERNEL_SETTING = re.compile(r"/proc/sys/net/\S+|/sys/class/net/\S+")

_IPROUTE = ("ip", "tc", "bridge")
_ALWAYS_CHANGE = re.compile(
    r"if(up|down|reload|enslave)|dhclient|dhcpcd|udhcpc6?|netplan|nmcli|vconfig|teamd|ovs-\w+|wg(-quick)?|ipset|"
    r"ip6?tables\S*-restore|ufw|firewall-cmd|birdc?|gobgpd?|exabgp|keepalived|radvd|frr-reload\.py|"
    r"cl-acltool|sonic-(cfggen|cli)"
)
_FIREWALLS = re.compile(r"(ip6?|eb|arp)tables(-legacy|-nft)?")
_INTERPRETERS = re.compile(r"python[\d.]*|perl|ruby|source|\.|eval|xargs")
_RUNNERS = ("timeout", "nice", "setsid", "stdbuf")
_SYSTEM_PROGRAM = re.compile(r"((/usr)?(/local)?/s?bin/|/etc/init\.d/)?[^/]+")
_LIKE_IP = re.compile(
    r"(-[46] )?(a|addr|address|r|ro|route|l|link|neigh|rule|qdisc) (add|del|delete|replace|change|set|flush)\b|"
    r"(-w )?net\.\S+=|(add|del) (default|-net|-host)\b|-[AI] (INPUT|OUTPUT|FORWARD|\w+ROUTING)\b|eth\d+ \d+\.\d"
)
_READS = ("show", "list", "lst", "ls", "get", "monitor", "help", "save")
_NOTHING_TO_DELETE = re.compile(
    r"No such process|(answers|rule): No such file|Cannot assign requested address|[Aa]ddress not found|"
    r"handle of zero|Invalid handle|Bad rule|No chain/target/match"
)
_ONLY_TUNES_SOCKETS = re.compile(r"net[./](core[./]|ipv4[./](tcp|udp)_(?!l3mdev)|ipv4[./]ping_)")
_ROUTE_TYPES = ("blackhole", "unreachable", "prohibit")


def changes_network(command: str) -> bool:
    """Whether the command is meant to change forwarding, or is a script that might."""
    words = words_of(command)
    program, arguments = program_of(words), words[1:]
    text = " ".join(arguments)
    if not words:
        return False
    if (operand := shell_operand(words)) and operand[1]:
        return any(map(changes_network, commands_in(operand[0])))
    if program in _IPROUTE:
        return _changes_with_iproute(arguments)
    if program in _RUNNERS:
        return changes_network(re.sub(r"^((-\S+|[\d.]+[smh]?) )*", "", text))
    if _FIREWALLS.fullmatch(program):
        return not re.search(r"(^| )(-[nv]*[LSCFXZV][nv]*|--(list|check|flush|version)\S*)( |$)", text)
    match program:
        case "sysctl":
            return any(map(_steers, re.findall(r"\bnet[./]\S+=", text))) or bool(re.search(r"-p|--system|--load", text))
        case "vtysh":  # Lines of frr.conf that `-b` would load are judged on their own.
            told = re.findall(r"(?:-c|--command)[ =]?(\S+)", text)
            reads = all(re.match(r"sh|wr|ping|trace|en|term|copy", each) for each in told)
            reads &= not re.search(r"\bcopy \S+ run", text)
            return not (reads if told else {"-b", "--boot", "-w"} & set(arguments))
        case "nv" | "net" | "config":  # Cumulus Linux and SONiC
            return not re.match(r"(config )?(show|diff|pending|save)|$", text)
        case "ethtool":
            return bool({"-s", "--change"} & set(arguments))
        case "nft" | "brctl":
            return not re.search(r"^(-\S+ )*(list|show\w*|flush ruleset$)", text)
        case "route" | "arp":
            return bool({"add", "del", "delete", "-s"} & set(arguments))
        case "ifconfig":
            return len(arguments) > 1
        case "service" | "systemctl" | "rc-service" | "networking":
            return bool(re.search(r"network|bird|keepalived|radvd|tables|openvswitch", f"{program} {text}"))
    written = re.findall(rf"(?:>|\btee .*?)\s*({KERNEL_SETTING.pattern})", command)
    return any(map(_steers, written)) or bool(
        _ALWAYS_CHANGE.fullmatch(program) or _is_script(words) or _mistyped(words)
    )


def would_have_changed(command: str, complaint: str, kernel: KernelState) -> bool:
    """Whether the failure matters. `kernel` is the state after boot, as a later line may have done the same job."""
    words = words_of(command)
    program = program_of(words)
    if not changes_network(command):
        return program not in (*_IPROUTE, "route", "ifconfig") and bool(KERNEL_REFUSAL.search(complaint))
    if MANAGEMENT_INTERFACE not in kernel.interfaces and _only_for_management(words):
        return False
    if program == "ip":
        return not _ip_is_needless(words[1:], complaint, kernel)
    if program == "sysctl":
        settings = [word.split("=", 1) for word in words[1:] if "=" in word and _steers(word)]
        return not settings or any(kernel.sysctls.get(key[4:].replace(".", "/")) != value for key, value in settings)
    if program == "route" and (found := re.fullmatch(r"add default gw (\S+)(?: (?:dev )?(\S+))?", " ".join(words[1:]))):
        return not _has_route(("default", "via", found[1], *(("dev", found[2]) if found[2] else ())), kernel)
    deletes = program not in SHELLS and bool({"del", "delete", "-D"} & set(words))
    return not (deletes and _NOTHING_TO_DELETE.search(complaint))


def _steers(setting: str) -> bool:
    return bool(re.search(r"net[./]", setting)) and not _ONLY_TUNES_SOCKETS.search(setting)


def _is_script(words: Words) -> bool:
    program = program_of(words)
    if program in SHELLS or _INTERPRETERS.fullmatch(program):
        return "-m" not in words
    return program.endswith((".sh", ".bash", ".py")) or not _SYSTEM_PROGRAM.fullmatch(words[0])


def _mistyped(words: Words) -> bool:
    """Whether it looks like a mistyped network command, such as `ipp addr add` or `ipaddr add`."""
    if program_of(words) in ("echo", "printf", "logger"):
        return False
    return bool(_LIKE_IP.match(" ".join(words[1:])) or _LIKE_IP.match(" ".join(words).removeprefix("ip")))


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if not re.match(r"-|\d?>|&>", word)]


def _changes_with_iproute(arguments: Words) -> bool:
    if {"-b", "-batch"} & set(arguments):
        return True
    subject, verb, *_ = *_operands(arguments), "", ""
    if not verb or subject == "monitor":
        return False
    sets_link = verb == "s" and "link".startswith(subject)
    return sets_link or not any(read.startswith(verb) for read in _READS)


def _only_for_management(words: Words) -> bool:
    """Whether the command only tunes or clears the interface of containerlab's management network."""
    ports = set(re.findall(r"\beth\d+\b", " ".join(words)))
    gives = program_of(words) == "ifconfig" and "down" not in words
    gives |= program_of(words) in ("ip", "route") and not {"add", "a", "replace", "change"}.isdisjoint(words[1:])
    return ports == {MANAGEMENT_INTERFACE} and not gives and program_of(words) not in SHELLS


def _after(words: Sequence[str], key: str) -> str | None:
    return words[words.index(key) + 1] if key in words[:-1] else None


def _ip_is_needless(arguments: Words, complaint: str, kernel: KernelState) -> bool:
    operands = _operands(arguments)
    if len(operands) < 3:
        return False
    subject, verb, *rest = operands
    kind = next((each for each in ("address", "route", "link") if each.startswith(subject)), subject)
    try:
        if "delete".startswith(verb):
            if kind == "link":
                return (_after(rest, "dev") or rest[0]) not in kernel.interfaces
            if _NOTHING_TO_DELETE.search(complaint):
                return True
            if kind == "address":
                return not any(_has_address(rest, name, kernel) for name in kernel.interfaces)
            return kind == "route" and not kernel.routes_to(_destination(rest, "-6" in arguments))
        if kind == "link":
            return _link_is_so(verb, rest, kernel)
        if not any(each.startswith(verb) for each in ("add", "replace", "change", "append")):
            return False
        if kind == "address":
            return _has_address(rest, _after(rest, "dev") or "", kernel)
        if kind == "route":
            return _has_route(rest, kernel, "-6" in arguments)
    except (ValueError, IndexError):  # The line itself is malformed.
        return False
    return kind == "rule" and "File exists" in complaint  # The kernel compares every field of a rule.


def _has_address(words: Sequence[str], name: str, kernel: KernelState) -> bool:
    address = ip_interface(words[2] if words[0] == "dev" else words[0])
    return name in kernel.interfaces and address in map(ip_interface, kernel.interfaces[name].addresses)


def _destination(words: Sequence[str], ipv6: bool) -> str:
    target = words[1] if words[0] in _ROUTE_TYPES else words[0]
    if target in ("default", "0/0"):
        return "::/0" if ipv6 or ":" in (_after(words, "via") or "") else "0.0.0.0/0"
    address, slash, length = target.partition("/")
    padding = "" if ":" in address else ".0" * (3 - address.count("."))  # `ip` takes 10/8.
    return str(ip_network(address + padding + slash + length))


def _has_route(words: Sequence[str], kernel: KernelState, ipv6: bool = False) -> bool:
    if {"table", "vrf", "mtu", "src", "weight", "encap", "nhid"} & set(words):
        return False
    groups = kernel.routes_to(_destination(words, ipv6))
    if metric := _after(words, "metric"):
        groups = [group for group in groups if group.metric == int(metric)]
    if not groups:
        return False
    if words[0] in _ROUTE_TYPES:
        return groups[0].type == words[0]
    gateways = {str(ip_address(word)) for key, word in pairwise(words) if key == "via"}
    ports = {word for key, word in pairwise(words) if key == "dev"}
    hops = groups[0].hops
    same_ports = not ports or ports == {hop.interface for hop in hops}
    return bool(gateways or ports) and same_ports and (gateways or {""}) == {hop.gateway for hop in hops}


def _link_is_so(verb: str, words: Sequence[str], kernel: KernelState) -> bool:
    rest = [word for word in words if word not in ("dev", "name")]
    if not (interface := kernel.interfaces.get(rest.pop(0))):
        return False
    state = f"{'up' if interface.up else 'down'}|mtu {interface.mtu}|master {re.escape(interface.master or '')}"
    if "add".startswith(verb):
        state += f"|type {interface.kind}"
    return bool(re.fullmatch(f"(({state}) )+", " ".join(rest) + " "))
