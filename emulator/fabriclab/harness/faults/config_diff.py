"""The commands that take a running router from one frr.conf to another.

The old file is compared with the new file, and not with the running config. FRR respells lines there, and lists
settings that no file made. So an unchanged line is never touched, and neither is a drain.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ...analysis.frr.config import Statement, Words, parse_config

_PERMANENT_BLOCKS = ("interface", "vrf", "line", "bfd")
_LISTS = ("prefix-list", "access-list", "community-list", "extcommunity-list", "large-community-list")
_FILTERS = ("route-map", "prefix-list", "filter-list", "distribute-list")
_BFD_SETTINGS = ("detect-", "receive-", "transmit-", "echo", "passive-", "minimum-", "shutdown", "label")
_SHARES_ROUTES = ("advertise", "import", "export")
_DEFINES_NEIGHBOR = ("remote-as", "interface", "peer-group")

# On by default in some profile, release or peer group. FRR shows each as it was written, or not at all.
_MAY_BE_DEFAULT = re.compile(
    r"bgp (default (ipv4-unicast|show-(nexthop-)?hostname)|ebgp-requires-policy|network import-check"
    r"|log-neighbor-changes|deterministic-med|client-to-client reflection|fast-external-failover|suppress-duplicates"
    r"|enforce-first-as|hard-administrative-reset|graceful-restart notification)"
    r"|neighbor \S+ (activate|send-community.*|capability extended-nexthop|enforce-first-as)"
    r"|zebra nexthop kernel enable|ipv6 nd suppress-ra|link-detect"
    r"|neighbor \S+ attribute-unchanged next-hop|advertise-pip|dup-addr-detection|use-es-l3nhg"
    r"|flooding head-end-replication"
)
_FORWARDING = {
    "ip forwarding": ("net.ipv4.ip_forward", "1"),
    "ipv6 forwarding": ("net.ipv6.conf.all.forwarding", "0"),
}


class ConfigLine(NamedTuple):
    context: tuple[Words, ...]
    """The lines that open the blocks around it, from the outside in."""
    words: Words

    @property
    def place(self) -> object:
        """The line's block in a normal form. A BGP line outside any address family belongs to IPv4 unicast."""
        families = (block[1:] for block in self.context[1:] if block[0] == "address-family")
        family = next(families, ("ipv4",)) if _in_bgp(self) else ()
        return (self.context[:1], (*family, "unicast")[:2], self.context[2:]) if family else self.context

    @property
    def vrf(self) -> str:
        """The VRF of the outermost block that it opens or is in."""
        return Statement(0, self.words, (*self.context, self.words)[0]).vrf or ""

    @property
    def opens_bgp(self) -> bool:
        return not self.context and self.words[:2] == ("router", "bgp")

    @property
    def is_l3vni(self) -> bool:
        return self.words[0] == "vni" and not _in_bgp(self)


class NumberedLine(NamedTuple):
    line: ConfigLine
    number: int
    """The line number: in the old file for a removal, and in the new file for an addition."""


def changes(
    old: str, new: str, rejected: Collection[int], is_default: Callable[[ConfigLine], bool]
) -> tuple[list[NumberedLine], list[NumberedLine]]:
    """The lines to remove, in order, and the lines to add. `rejected` numbers the old lines that FRR refused."""
    before = [change for change in lines_in(old) if change.number not in rejected]
    after = list(lines_in(new))
    reordered = _reordered_lists(before, after)
    kept = {line for line, _ in before if _unnumbered_list(line) not in reordered} & {line for line, _ in after}
    kept -= _lines_in_the_way([line for line, _ in before], kept)
    again = _lines_to_reenter([line for line, _ in before], [line for line, _ in after], kept)
    replacing = {_setting(line): line for line, _ in after if (line not in kept or line in again) and _setting(line)}
    gone = [
        each
        for each in before
        if each.line not in kept and not _replaces(replacing.get(_setting(each.line)), each.line)
    ]
    removals = [each for each in gone if _is_removable(each.line) and not is_default(each.line)]
    blocks = {(*line.context, line.words) for line, _ in removals}
    removals = [each for each in removals if not any(each.line.context[:n] in blocks for n in (1, 2))]
    lost = _lost_neighbors([line for line, _ in removals], [line for line, _ in before])
    additions = [each for each in after if each.line not in kept or each.line in again or _neighbor(each.line) in lost]
    additions = [each for each in additions if not _repeats_removal(each.line, removals)]
    removals = [NumberedLine(*each) for each in dict(reversed(removals)).items()]
    # An L3VNI goes first and comes last. Without its instance, bgpd would make one with the default VRF's ASN.
    removals.sort(key=lambda each: (not each.line.is_l3vni, not (each.line.opens_bgp and each.line.vrf)))
    return removals, sorted(additions, key=lambda each: each.line.is_l3vni)


def negated(words: Words) -> Words:
    return words[1:] if words[0] == "no" else ("no", *words)


def lines_in(text: str) -> Iterator[NumberedLine]:
    bfd: tuple[Words, ...] = ()
    config = parse_config(text)
    # Without its ASN it opens the same instance, so it is no block of its own that could be removed.
    first = config.bgp.statements[0].words if config.bgp.statements else ()
    first = first[:3] + first[5:] if first[3:5] == ("vrf", "default") else first
    spellings = (("router", "bgp"), (*first[:3], "vrf", "default", *first[3:])) if first else ()
    in_full: dict[Words, Words] = dict.fromkeys(spellings, first)
    for statement in config.statements:
        words, block = (in_full.get(each, each) for each in (statement.words, statement.block))
        context: tuple[Words, ...] = (block,) if block not in ((), words) else ()
        if statement.family and words[0] != "address-family":
            context += (("address-family", *statement.family),)
        if statement.vni is not None and words[0] != "vni":
            context += (("vni", str(statement.vni)),)
        if words[0] in ("peer", "profile") and bfd and statement.block in ((), ("bfd",)):
            # `profile` opens a block, unless it chooses one for a peer whose block is still open.
            chooses = words[0] == "profile" and statement.block and bfd[-1][0] == "peer"
            context, bfd = (bfd, bfd) if chooses else (bfd[:1], (*bfd[:1], words))
        elif words == ("bfd",) and not context:
            bfd = (words,)
        elif (
            bfd
            and statement.block in ((), ("bfd",))
            and words[words[0] == "no" and len(words) > 1].startswith(_BFD_SETTINGS)
        ):
            context = bfd
        else:
            bfd = ()
        yield NumberedLine(ConfigLine(context, words), statement.line)


def _is_removable(line: ConfigLine) -> bool:
    return line.words[0] not in ("frr", "address-family") and (
        bool(line.context) or line.words[0] not in _PERMANENT_BLOCKS
    )


def _lines_in_the_way(before: list[ConfigLine], kept: set[ConfigLine]) -> set[ConfigLine]:
    """The unchanged lines that must go and come back, because FRR removes no BGP instance that they depend on.

    An instance is held by its VRF's L3VNI. The default one is also held by each instance that uses EVPN or leaks.
    """
    gone = {line.vrf for line in before if line.opens_bgp and line not in kept}
    if "" in gone:
        gone |= {line.vrf for line in before if line.is_l3vni or (_in_bgp(line) and line.words[0] in _SHARES_ROUTES)}
        gone |= {line.words[2] for line in before if line.words[:2] == ("import", "vrf") and len(line.words) == 3}
    return {line for line in kept if (line.is_l3vni or line.opens_bgp or _in_bgp(line)) and line.vrf in gone}


def _repeats_removal(addition: ConfigLine, removals: list[NumberedLine]) -> bool:
    """Whether an added line is the `no` form of a line that is being removed. FRR may refuse to remove it twice."""
    words = addition.words[1:]
    return addition.words[0] == "no" and any(
        line.place == addition.place and line.words[: len(words)] == words for line, _ in removals
    )


def _lines_to_reenter(before: list[ConfigLine], after: list[ConfigLine], kept: set[ConfigLine]) -> set[ConfigLine]:
    """The unchanged lines that must be entered again.

    When two lines set the same thing, the later one wins, and removing either one clears the setting.
    """
    changed = {_topic(line) for line in before if line not in kept}
    again = set()
    for line in after:
        if line not in kept:
            changed.add(_topic(line))
        elif (topic := _topic(line)) and topic in changed:
            again.add(line)
    return again


def _topic(line: ConfigLine) -> object:
    """A key that is equal for lines that may override each other.

    It is None for lines that FRR may refuse to take twice, such as some of an IGP's.
    """
    words = line.words
    if "seq" in words[:6] and not line.context:
        return words[: words.index("seq") + 2]
    if words[1:3] == ("route-map", "delay-timer"):
        return words[:3]
    in_route_map = bool(line.context) and line.context[0][0] == "route-map"
    if not (in_route_map or _in_bgp(line)) or words[0] in ("no", "address-family", "route-target", "vni"):
        return None
    length = 3 if words[0] in ("neighbor", "bgp") else 2 if words[0] in ("set", "match") else 1
    return _setting(line) or (line.place, words[:length])


def _setting(line: ConfigLine) -> object:
    """The setting that a line makes, if a new value simply replaces the old. Removing it first would leave a gap."""
    match line.words:
        case ("neighbor", name, kind, _, ("in" | "out") as way) if kind in _FILTERS:
            return line.context, name, kind, way
        case ("neighbor", name, "remote-as", _):
            return line.context, name, "remote-as"
        case ("rd", _):
            return line.context, "rd"
        case ("advertise", _, "unicast", *_):
            return line.context, line.words[:3]
        case ("bgp", "router-id", _) | ("aggregate-address" | "network" | "redistribute", _, *_) if _in_bgp(line):
            return line.context, line.words[:2]
    return None


def _replaces(new: ConfigLine | None, old: ConfigLine) -> bool:
    """Whether the new line fully replaces the old. `redistribute` keeps an option that the new line leaves out."""
    options = {"metric", "route-map", "gateway-ip"} if old.words[0] in ("redistribute", "advertise") else set()
    return new is not None and options & set(old.words) <= set(new.words)


def _in_bgp(line: ConfigLine) -> bool:
    return bool(line.context) and line.context[0][:2] == ("router", "bgp")


def _unnumbered_list(line: ConfigLine) -> Words | None:
    """The name of the line's prefix-list or other list, if the entry has no sequence number."""
    verdict = next((index for index, word in enumerate(line.words) if word in ("permit", "deny")), None)
    is_list = not line.context and any(word in _LISTS for word in line.words[:3])
    return line.words[:verdict] if is_list and verdict and "seq" not in line.words else None


def _reordered_lists(before: list[NumberedLine], after: list[NumberedLine]) -> set[Words]:
    """The unnumbered lists that must be entered again from the start, because FRR can only append to them."""

    def entries(lines: list[NumberedLine]) -> dict[Words, list[ConfigLine]]:
        found: dict[Words, list[ConfigLine]] = {}
        for line, _ in lines:
            if name := _unnumbered_list(line):
                found.setdefault(name, []).append(line)
        return found

    old, new = entries(before), entries(after)
    return {
        name
        for name, lines in new.items()
        if (same := [x for x in old.get(name, []) if x in lines]) != lines[: len(same)]
    }


def _neighbor(line: ConfigLine) -> tuple[str, str] | None:
    """The VRF and the name of the neighbour that a line is about."""
    words = line.words[1:] if line.words[0] == "no" else line.words
    return (line.vrf, words[1]) if words[0] == "neighbor" and len(words) > 2 else None


def _lost_neighbors(removals: list[ConfigLine], before: list[ConfigLine]) -> set[tuple[str, str]]:
    """The neighbours that the removals delete. FRR drops all their settings, and those of a peer group's members."""
    lost = {name for line in removals if (name := _neighbor(line)) and line.words[2] in _DEFINES_NEIGHBOR}
    members = (line for line in before if line.words[-2:-1] == ("peer-group",) and (line.vrf, line.words[-1]) in lost)
    return lost | {name for line in members if (name := _neighbor(line))}


class FrrDefaults:
    """Recognises config lines that only restate a default.

    Such a line must not be negated when it is removed: negating `no shutdown` would shut the port down. The defaults
    vary between releases, so they are found from the running config, which leaves them out.
    """

    def __init__(self, running_config: Callable[[], str], sysctls: Mapping[str, str]) -> None:
        self._running_config, self._sysctls = running_config, sysctls

    def restated_by(self, line: ConfigLine) -> bool:
        text, negative = " ".join(line.words), line.words[0] == "no"
        if sysctl := _FORWARDING.get(text.removeprefix("no ")):
            return (self._sysctls.get(*sysctl) == "0") == negative
        return bool(negative or _MAY_BE_DEFAULT.fullmatch(text)) and _subject(line) not in self._shown

    @cached_property
    def _shown(self) -> set[object]:
        return {_subject(line) for line, _ in lines_in(self._running_config())}


def _subject(line: ConfigLine) -> object:
    """What a line is about, without a neighbour's values. FRR shows `send-community both` as two lines."""
    length = line.words.index("neighbor") + 3 if "neighbor" in line.words[:2] else None
    return line.place, line.words[:length]
