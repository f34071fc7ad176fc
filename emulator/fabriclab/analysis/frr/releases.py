"""Which release of FRR a router names, and the syntax that only some releases have.

The table follows the command definitions in FRR's source at each release tag. It covers bgpd, zebra, staticd, bfdd,
ospfd, ospf6d and isisd, without EVPN, MPLS and segment routing.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from ...common.text import listed
from ...model.recording import FrrRun, Recording, Release
from .config import CACHED_CONFIGS, FrrConfig, Statement

Version = tuple[int, ...]

# Each release in which a table here or in `release_differences` changes.
KNOWN: tuple[Version, ...] = (
    (7, 5, 0), *((8, minor, 0) for minor in range(6)), (8, 5, 5), (9, 0, 0), (9, 1, 0),
    *((10, minor, 0) for minor in range(8)), (10, 3, 2), (10, 3, 4), (10, 4, 3), (10, 5, 2),
    (8, 4, 5), (8, 5, 3), (9, 0, 1),
)  # fmt: skip
OLDEST, NEWEST = min(KNOWN), max(KNOWN)
_DOCKER_HUB_LATEST = (8, 4, 0)
_NUMBER = re.compile(r"(?<![\d.])([2-9]|[12]\d)\.(\d{1,2})(?:\.(\d{1,2}))?(?!\d)")
_OUR_IMAGE = re.compile(r"(.*/)?fabriclab[^/]*")


def parse_version(text: str) -> Version | None:
    found = _NUMBER.search(text)
    return tuple(int(part or 0) for part in found.groups()) if found else None


def dotted(version: Version) -> str:
    return ".".join(map(str, version if version[2:] > (0,) else version[:2]))


def is_our_image_name(image: str) -> bool:
    return bool(_OUR_IMAGE.fullmatch(image))


def image_release(image: str) -> str | None:
    """The FRR release in an image name such as `frr:10.3.0`, `frr:v8.4.1@sha256:...` or `frr-9.1:latest`."""
    name = image.partition("@")[0].rpartition("/")[2].lower()
    found = _NUMBER.search(name.partition("frr")[2])
    return found[0] if found else None


@dataclass(frozen=True)
class Naming:
    """The FRR release that a group of routers asks for, compared with the one that ran."""

    release: Release
    """Its `nodes` are left empty."""
    ran: Version = ()
    candidates: tuple[Version, ...] = ()
    """The releases that the config may be meant for. Empty if that is the one that ran, or if none is named."""
    exact: bool = False
    """Whether an image's tag names the release. A `frr version` line only says which release saved the config."""


def releases(recording: Recording) -> tuple[Release, ...]:
    groups: dict[Release, list[str]] = {}
    for run in recording.environment.frr:
        groups.setdefault(naming_of(run).release, []).extend(run.nodes)
    return tuple(replace(release, nodes=tuple(nodes)) for release, nodes in groups.items())


def mixed_releases(runs: Sequence[FrrRun]) -> str | None:
    """`8.4.4, with 10.3 on leaf1`, or None for one release. Labs are compared by this text, so it omits no router."""
    nodes: dict[str, list[str]] = {}
    for run in runs:
        if run.ran != "unknown":
            nodes.setdefault(run.ran, []).extend(run.nodes)
    if len(nodes) < 2:
        return None
    usual, *others = sorted(nodes, key=lambda ran: (-len(nodes[ran]), ran))
    return f"{usual}, with " + "; ".join(f"{ran} on {', '.join(sorted(nodes[ran]))}" for ran in others)


def saved_by(config: str) -> str | None:
    """The release in its `frr version` line."""
    line = re.search(r"^[ \t]*frr[ \t]+version[ \t]+(.*)", config, re.MULTILINE)
    found = _NUMBER.match(line[1]) if line else None
    return found[0] if found else None


def naming_of(run: FrrRun) -> Naming:
    saved = run.saved_by
    image = run.image if run.image and not is_our_image_name(run.image) else None
    named = image_release(image) if image else saved
    release = Release((), run.ran, named, image or (saved and f"frr version {saved}"), run.choice, run.system)
    ran = parse_version(run.ran)
    if not ran or run.choice == "image" or not release.named_by:
        return Naming(release, ran or ())
    if version := parse_version(named or ""):
        return Naming(release, ran, () if version == ran else (version,), exact=bool(image))
    oldest = parse_version(saved or "") or _DOCKER_HUB_LATEST
    return Naming(release, ran, (oldest, *(each for each in sorted(KNOWN) if each > oldest)))


@dataclass(frozen=True)
class Span:
    """The releases from `since` up to, but not including, `until`."""

    since: Version = (0,)
    until: Version = (99,)

    def __contains__(self, version: Version) -> bool:
        return self.since <= version < self.until

    def __str__(self) -> str:
        ends = ("from", self.since, Span.since), ("before", self.until, Span.until)
        return " and ".join(f"{word} {dotted(end)}" for word, end, unbounded in ends if end != unbounded)


_N = r"neighbor \S+"
_ROUTE = r"(ip|ipv6) route .*"
# Each pattern matches the first words of a line, after any `no`. Where several match, the line needs them all.
_SYNTAX: dict[Span, tuple[str, ...]] = {
    Span((8, 0)): (
        r"bgp (bestpath peer-type|community alias|default ipv6-unicast|no-rib|send-extra-data)",
        r"bgp suppress-(duplicates|fib-pending)",
        rf"{_N} (advertise-map|tcp-mss|timers delayopen)",
        r"aggregate-address .* (suppress-map|matching-MED-only)",
        r"ip ospf (passive|bfd profile)|ipv6 ospf6 (area|bfd profile)|(isis )?fast-reroute|attached-bit",
        r"echo (receive|transmit)-interval|zebra nexthop (proto only|resolve-via-backup)",
    ),
    Span((8, 1)): (
        r"bgp (conditional-advertisement|fast-convergence|minimum-holdtime)|match alias|graceful-restart helper enable",
        rf"{_N} disable-(addpath-rx|link-bw-encoding-ieee)",
    ),
    Span((8, 2)): (rf"bgp long-lived-graceful-restart|{_N} extended-optional-parameters|ip table range",),
    Span((8, 3)): (
        r"bgp (graceful-restart notification|hard-administrative-reset|session-dscp)",
        r"set as-path replace|ipv6 ospf6 authentication|cryptographic-algorithm",
    ),
    Span((8, 4)): (rf"bgp allow-martian-nexthop|{_N} (local-role|soo)|allow-reserved-ranges|zebra nexthop-group keep",),
    Span((8, 5)): (
        r"bgp (bestpath aigp|(input|output)-queue-limit|tcp-keepalive)|set aigp(-metric)?",
        rf"{_N} (aigp|graceful-shutdown|path-attribute discard)",
        rf"{_ROUTE} bfd|set-overload-bit on-startup|resilient buckets",
    ),
    Span((9, 0)): (
        rf"{_N} (capability software-version|path-attribute treat-as-withdraw)",
        r"router bgp (\d+\.\d+|.* as-notation)|neighbor .* (remote|local)-as \d+\.\d+",
        r"set (extcommunity nt|max-metric|min-metric)|bgp labeled-unicast|affinity-map",
        r"advertise-(high-metrics|passive-only)|log-pdu-drops|isis hello padding during-adjacency-formation",
        r"(area \S+ )?flood-reduction|(ip ospf|ipv6 ospf6) graceful-restart hello-delay|socket buffer",
        r"socket-per-interface|ip ospf network point-to-multipoint delay-reflood|ip rip bfd|debug mgmt",
    ),
    Span((9, 1)): (
        rf"bgp (default software-version-capability|default-originate timer)|{_N} addpath-tx-best-selected",
        r"match (large-)?community \S+ any|set (extended-comm-list|extcommunity color)",
        r"set as-path (exclude (all|as-path-access-list)|replace \S+ \S+)",
        r"ip ospf (authentication key-chain|capability opaque|prefix-suppression)",
    ),
    Span((10, 0)): (
        rf"bgp enforce-first-as|{_N} (capability fqdn|oad|send-community extended rpki)|redistribute table-direct",
        r"ipv6 ospf6 (neighbor|p2p-p2mp|network point-to-multipoint)|multicast (enable|disable)",
        r"redistribute (ipv[46] )?local|match source-protocol local|bmp monitor .* loc-rib",
    ),
    Span((10, 1)): (
        rf"bgp default dynamic-capability|{_N} (addpath-rx-paths-limit|extended-link-bandwidth|dampening)",
        r"(match|set) tag untagged|ip ospf neighbor-filter|rpki cache (ssh|tcp)",
        r"ip ospf network point-to-multipoint non-broadcast",
        # Above 25,600.
        r"set extcommunity bandwidth (?!25600\b)(25[6-9]\d\d|2[6-9]\d{3}|[3-9]\d{4}|[1-9]\d{5,8})",
    ),
    Span((10, 2)): (
        r"bgp ipv6-auto-ra|neighbor .* (remote-as auto|replace-as dual-as)|ip ospf retransmit-window",
        r"ip nhrp authentication",
    ),
    Span((10, 3)): (
        r"match (community-limit|src-peer)|set metric (igp|aigp)|sbfd reflector|peer \S+ bfd-mode",
        r"ip import-table \d+ mrib|bmp import-vrf-view",
    ),
    Span((10, 4)): (
        r"bgp default link-local-capability|match extcommunity(-limit| \S+ (any|exact-match))",
        rf"{_N} (bfd strict|capability link-local|ip-transparent|send-nexthop-characteristics)",
        r"log-session-changes|ipv6 nd nat64",
    ),
    Span((10, 5)): (r"set extcommunity bandwidth 0",),
    Span((10, 6)): (
        r"bgp bestpath use-imported-attributes|match as-path-count|use-underlays-nexthop-weight",
        r"(bgp|neighbor) .* latest-encoding|forwarding-address-self|ipv6 import-table|memory release rate",
    ),
    Span((10, 7)): (
        r"(bgp )?advertisement-delay|nexthop prefer-global|bgp suppress-fib-pending \d+|address-family link-state",
        rf"{_N} (allowas-in route-map|(local|remote)-link-id)|{_ROUTE} (weight|metric) \d+",
        r"ip ospf (bfd quick|dead-timer-reset|dscp)|authentication (key-chain|algorithm meticulous)",
    ),
    Span(until=(8, 0)): (r"(ip|ipv6) prefix-list sequence-number$",),
    Span(until=(8, 2)): (r"set-attached-bit",),
    Span(until=(8, 4)): (r"graceful-restart helper-only",),
    Span(until=(9, 1)): (r"(set community|bgp community-list (standard \S+|\d\d?) .*(permit|deny))( \S+)* internet",),
    Span(until=(10, 0)): (r"interface \S+ area",),
    Span(until=(10, 1)): (r"router-info area \S+",),
    Span(until=(10, 3)): (r"bgp network import-check exact|ip multicast rpf-lookup-mode",),
    Span(until=(10, 6)): (r"ip nht hide-backup-events",),
}  # fmt: skip
_PATTERNS = {span: re.compile(rf"(no )?({'|'.join(lines)})( |$)") for span, lines in _SYNTAX.items()}
_FREE_TEXT = re.compile(rf"{_N} description ")


@lru_cache(maxsize=2**16)
def accepted_in(line: str) -> Span:
    """The releases that know the keywords of this line. The line may still be wrong in other ways."""
    spans = [] if _FREE_TEXT.match(line) else [span for span, pattern in _PATTERNS.items() if pattern.match(line)]
    return Span(max(span.since for span in spans), min(span.until for span in spans)) if spans else Span()


@lru_cache(maxsize=CACHED_CONFIGS)
def versioned_lines(config: FrrConfig) -> list[Statement]:
    """The lines that some releases do not accept."""
    return [line for line in config.statements if accepted_in(line.text) != Span()]


def releases_text(releases: Sequence[Release]) -> str:
    """Empty for a lab without routers, and for a recording that does not say."""
    if not releases:
        return ""
    own = [each for each in releases if not each.stands_in_for]
    named = [each for each in own if each.named_by] or own
    sentences = [f"FRR {listed(x.ran for x in own)} ran, and the lab names {listed(x.name for x in named)}"] * bool(own)
    if len({each.ran for each in own}) > 1 or any(each.choice == "image" for each in own):
        sentences = ["; ".join(map(_where_it_ran, own))]
    if vendors := [each for each in releases if each.stands_in_for]:
        systems = listed(sorted({each.stands_in_for for each in vendors}))
        sentences.append(f"Upstream FRR {listed(x.ran for x in vendors)} stood in for the vendor's build on {systems}")
    return ". ".join(sentences)


def _where_it_ran(release: Release) -> str:
    why = f"from {release.image or 'an image'}" if release.choice == "image" else f"where the lab names {release.name}"
    return f"FRR {release.ran} ran on {listed(release.nodes)}, {why}"
