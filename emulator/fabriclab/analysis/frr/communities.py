"""The communities that FRR shows by name, however they were written."""

from collections.abc import Iterable
from functools import lru_cache

from .config import CACHED_CONFIGS, FrrConfig

_NAMES = {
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


def shown_name(community: str) -> str:
    return _NAMES.get(community, community)


@lru_cache(maxsize=CACHED_CONFIGS)
def aliases_of(config: FrrConfig) -> dict[str, str]:
    """The community, standard or large, that FRR shows as each `bgp community alias`."""
    lines = (line.words for line in config.find("bgp", "community", "alias"))
    return {words[4]: words[3] for words in lines if len(words) == 5 and words[3] not in _NAMES}


def without_aliases(shown: Iterable[str], aliases: dict[str, str]) -> set[str]:
    """Spelled alike in every release: FRR 8.4 shows `0:0` as `internet`, and 10.3 does not."""
    return {shown_name(aliases.get(word, word)) for word in shown}


def unclear_name(shown: Iterable[str], aliases: dict[str, str], wanted: Iterable[str]) -> str | None:
    """A name that may or may not stand for a wanted community: an unknown alias, or one that is also well known."""
    names = {shown_name(community) for community in wanted}
    for word in shown if names else ():
        if word in _NAMES.values():
            if word in aliases and names & {word, aliases[word]}:
                return word
        elif word not in aliases and not word.replace(":", "").isdecimal():
            return word
    return None
