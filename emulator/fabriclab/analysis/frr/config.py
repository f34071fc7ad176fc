"""Reads frr.conf into lines of words, each with the block that it is in. It never judges syntax.

FRR ignores indentation and needs no `exit`: it tries a line that its block does not know at the top level. This
reader knows just enough top-level commands to do the same. It also resolves the names and aliases of communities.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

Words = tuple[str, ...]

CACHED_CONFIGS = 4096
EVPN = ("l2vpn", "evpn")

_BLOCKS = {"router", "interface", "route-map", "vrf", "bfd", "line", "key", "pbr-map", "segment-routing"}
_STATIC_ROUTES = (("ip", "route"), ("ipv6", "route"))
_IN_VRF = (*_STATIC_ROUTES, ("ip", "protocol"), ("ipv6", "protocol"))
_IN_VNI = {
    (word,) for word in ("rd", "route-target", "advertise-default-gw", "advertise-svi-ip", "advertise-subnet", "autort")
}
_TOP_LEVEL: tuple[Words, ...] = (
    *_STATIC_ROUTES,
    *((word,) for word in ("frr", "hostname", "log", "service", "access-list", "password", "enable", "debug")),
    *((family, word) for family in ("ip", "ipv6") for word in ("prefix-list", "access-list", "forwarding", "protocol")),
    *(("bgp", word) for word in ("community-list", "extcommunity-list", "large-community-list", "as-path")),
)


@dataclass(frozen=True)
class Statement:
    line: int
    words: Words
    block: Words = ()
    """The line that opened its block, such as `router bgp 65001`. An opening line is in its own block."""
    family: Words = ()
    """What follows `address-family`, inside one."""
    vni: int | None = None
    """Inside a `vni` block of the EVPN family, its number."""

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def starts(self, *words: str) -> bool:
        return self.words[: len(words)] == words

    def within(self, *words: str) -> bool:
        return self.block[: len(words)] == words

    def after(self, word: str) -> str | None:
        """The word that follows `word`."""
        return self.words[self.words.index(word) + 1] if word in self.words[:-1] else None

    @property
    def vrf(self) -> str | None:
        """The VRF of its block, unless that is the default one."""
        name = Statement(self.line, self.block).after("vrf")
        return None if name == "default" else name

    @property
    def ip_version(self) -> int:
        """The IP version of a BGP line. Outside an address family, FRR assumes IPv4. EVPN's lines have 0."""
        if self.in_evpn:
            return 0
        return 6 if self.family[:1] == ("ipv6",) else 4

    @property
    def in_evpn(self) -> bool:
        return self.family == EVPN


@dataclass(frozen=True, eq=False)
class FrrConfig:
    """A parsed frr.conf. It is compared by identity, which makes it a cheap cache key."""

    statements: tuple[Statement, ...]
    vrf: str = ""
    """The VRF whose BGP instance `bgp`, `evpn`, `asn`, `neighbors` and the like describe."""

    def in_vrf(self, vrf: str) -> "FrrConfig":
        """The same config, answering for another VRF's BGP instance."""
        if vrf != self.vrf and vrf not in self._views:
            self._views[vrf] = FrrConfig(self.statements, vrf)
            vars(self._views[vrf]).update(_by_first_word=self._by_first_word, instances=self.instances)
        return self._views.get(vrf, self)

    @cached_property
    def _views(self) -> dict[str, "FrrConfig"]:
        return {}

    def find(self, *words: str) -> list[Statement]:
        """The lines that start with these words, in any block."""
        return [statement for statement in self._by_first_word.get(words[0], ()) if statement.starts(*words)]

    @cached_property
    def _by_first_word(self) -> dict[str, list[Statement]]:
        lines: dict[str, list[Statement]] = {}
        for statement in self.statements:
            lines.setdefault(statement.words[0], []).append(statement)
        return lines

    @cached_property
    def sets_weight(self) -> bool:
        """Whether the config sets a BGP weight, which outranks every attribute of a path."""
        return any(line.after("weight") not in (None, "0") for line in self.statements)

    @cached_property
    def bgp(self) -> "FrrConfig":
        """The VRF's BGP instance, from its opening line on."""
        return self.instances.get(self.vrf) or FrrConfig((), self.vrf)

    @cached_property
    def instances(self) -> dict[str, "FrrConfig"]:
        """The lines of each BGP instance, by VRF."""
        lines: dict[str, list[Statement]] = {}
        for line in self.statements:
            if line.within("router", "bgp"):
                lines.setdefault(line.vrf or "", []).append(line)
        return {vrf: FrrConfig(tuple(own), vrf) for vrf, own in lines.items()}

    @cached_property
    def evpn(self) -> "FrrConfig":
        """The instance's `address-family l2vpn evpn`, with the `vni` blocks in it."""
        return FrrConfig(tuple(line for line in self.bgp.statements if line.in_evpn), self.vrf)

    @cached_property
    def l3vnis(self) -> dict[int, Statement]:
        """The `vni` line that gives each L3VNI to a VRF. Outside a `vrf` block, it is the default VRF's."""
        lines = (line for line in self.find("vni") if not line.family and "".join(line.words[1:2]).isdecimal())
        return {int(line.words[1]): line for line in lines}

    def route_targets(self, way: str, vni: int | None = None) -> list[Statement]:
        """The EVPN lines that set the instance's `import` or `export` route targets, or those of one of its L2VNIs."""
        lines = self.evpn.find("route-target")
        return [line for line in lines if line.vni == vni and line.words[1:2] in ((way,), ("both",))]

    @cached_property
    def asn(self) -> int | None:
        number = self.bgp.statements[0].after("bgp") if self.bgp.statements else None
        return parse_asn(number or "")

    @cached_property
    def neighbors(self) -> dict[str, list[Statement]]:
        """Each BGP neighbour's own lines, then those of its peer group. Later lines come first, because they win."""
        lines: dict[str, list[Statement]] = {}
        for statement in reversed(self.bgp.find("neighbor")):
            if len(statement.words) > 2:
                lines.setdefault(statement.words[1], []).append(statement)
        groups = {name for name, own in lines.items() if any(line.words[2:] == ("peer-group",) for line in own)}
        return {
            name: [*own, *(inherited for line in own for inherited in lines.get(line.after("peer-group") or "", ()))]
            for name, own in lines.items()
            if name not in groups
        }

    @cached_property
    def bandwidth_settings(self) -> list[Statement]:
        """The route-map lines that set a link bandwidth to a number of Mb/s."""
        return [line for line in self.find("set", "extcommunity", "bandwidth") if "".join(line.words[3:4]).isdecimal()]

    @cached_property
    def bandwidth_mode(self) -> str:
        """What follows `bgp bestpath bandwidth`; empty for FRR's default."""
        lines = self.bgp.find("bgp", "bestpath", "bandwidth")
        return lines[-1].words[-1] if lines else ""

    def neighbor_setting(self, neighbor: str, keyword: str) -> Statement | None:
        """The line that gives a neighbour a setting such as `remote-as`, itself or through its peer group."""
        lines = (line for line in self.neighbors.get(neighbor, ()) if line.words[2] != "description")
        return next((line for line in lines if keyword in line.words[2:]), None)


def parse_asn(text: str) -> int | None:
    """Parses a plain or dotted ASN. Returns None for anything else, such as `external`."""
    high, _, low = text.rpartition(".")
    return int(high or 0) * 65536 + int(low) if (high + low).isdecimal() and low else None


@lru_cache(maxsize=CACHED_CONFIGS)
def parse_config(text: str) -> FrrConfig:
    """Parses a config, leaving out the lines that a later `no` undoes."""
    kept: list[Statement] = []
    for statement in statements_of(text):
        if statement.words[0] == "no" and len(statement.words) > 1:
            kept = [earlier for earlier in kept if not _takes_back(statement, earlier)]
        kept.append(statement)
    return FrrConfig(tuple(kept))


def _takes_back(negation: Statement, earlier: Statement) -> bool:
    words = negation.words[1:]
    if words[0] in _BLOCKS and earlier.within(*words):
        return True
    whole_neighbor = words[0] == "neighbor" and len(words) == 2
    if not earlier.starts(*words) and not (negation.in_evpn and words == ("vni", str(earlier.vni))):
        return False
    same_family = earlier.ip_version == negation.ip_version
    same_vni = words[0] == "vni" or earlier.vni == negation.vni
    return earlier.block == negation.block and (whole_neighbor or (same_family and same_vni))


def statements_of(text: str) -> Iterator[Statement]:
    block: Words = ()
    family: Words = ()
    vni: int | None = None
    for number, line in enumerate(text.split("\n"), start=1):
        words = tuple(line.split())
        if not words or words[0][0] in "!#":
            continue
        if words[0] == "exit-vni" or (words[0] == "exit" and vni is not None):
            vni = None
            continue
        if words[words[0] == "no" :][:1] not in _IN_VNI:
            vni = int(words[1]) if family == EVPN and words[0] == "vni" and "".join(words[1:2]).isdecimal() else None
        if words[0] == "exit-address-family" or (words[0] == "exit" and family):
            family = ()
        elif words[0] in ("exit", "exit-vrf", "end"):
            block = family = ()
        else:
            if words[0] == "address-family":
                family = words[1:]
            elif _opens_block(words, block):
                block, family = words, ()
            elif _leaves_block(words, block):
                block = family = ()
            yield Statement(number, words, block, family, vni)


def _opens_block(words: Words, block: Words) -> bool:
    if words[0] == "route-map":
        return "permit" in words[2:] or "deny" in words[2:]
    if words[0] == "interface" and block[:2] == ("mpls", "ldp"):
        return False
    return words[0] in _BLOCKS or words == ("mpls", "ldp")


def _leaves_block(words: Words, block: Words) -> bool:
    command = words[1:] if words[0] == "no" else words
    if block[:1] == ("vrf",) and command[:2] in _IN_VRF:
        return False
    return command[:1] in _TOP_LEVEL or command[:2] in _TOP_LEVEL


_COMMUNITY_NAMES = {
    "0:0": "internet",
    "65535:0": "graceful-shutdown",
    "65535:1": "accept-own",
    "65535:2": "route-filter-translated-v4",
    "65535:3": "route-filter-v4",
    "65535:4": "route-filter-translated-v6",
    "65535:5": "route-filter-v6",
    "65535:6": "llgr-stale",
    "65535:7": "no-llgr",
    "65535:8": "accept-own-nexthop",
    "65535:666": "blackhole",
    "65535:65281": "no-export",
    "65535:65282": "no-advertise",
    "65535:65283": "local-AS",
    "65535:65284": "no-peer",
}
_COMMUNITY_NUMBERS = {name: number for number, name in _COMMUNITY_NAMES.items()}


def community_number(community: str) -> str:
    """A well-known community's number, such as `65535:666`, or else the community itself."""
    return _COMMUNITY_NUMBERS.get(community, community)


def shown_name(community: str) -> str:
    """The name by which FRR shows a well-known community, or else the community itself."""
    return _COMMUNITY_NAMES.get(community, community)


@lru_cache(maxsize=CACHED_CONFIGS)
def aliases_of(config: FrrConfig) -> dict[str, str]:
    """For each `bgp community alias`, the standard or large community that it names."""
    lines = (line.words for line in config.find("bgp", "community", "alias"))
    return {words[4]: words[3] for words in lines if len(words) == 5 and words[3] not in _COMMUNITY_NAMES}


def without_aliases(shown: Iterable[str], aliases: dict[str, str]) -> set[str]:
    """Communities without aliases, spelled alike for all releases: FRR 8.4 shows `0:0` as `internet`, 10.3 does not."""
    return {shown_name(aliases.get(word, word)) for word in shown}


def unclear_name(shown: Iterable[str], aliases: dict[str, str], wanted: Iterable[str]) -> str | None:
    """A shown name that might be a wanted community: an unknown alias, or an alias that is also a well-known name."""
    names = {shown_name(community) for community in wanted}
    for word in shown if names else ():
        if word in _COMMUNITY_NAMES.values():
            if word in aliases and names & {word, aliases[word]}:
                return word
        elif word not in aliases and not word.replace(":", "").isdecimal():
            return word
    return None
