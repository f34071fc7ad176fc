"""Lines that only say what holds anyway. Negating one, such as `no shutdown`, would leave the default for good."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from .config_diff import Line, lines_in

# On by default in some profile, release or peer group. FRR shows each as it was written, or not at all.
_MAY_BE_DEFAULT = re.compile(
    r"bgp (default (ipv4-unicast|show-(nexthop-)?hostname)|ebgp-requires-policy|network import-check"
    r"|log-neighbor-changes|deterministic-med|client-to-client reflection|fast-external-failover|suppress-duplicates"
    r"|enforce-first-as|hard-administrative-reset|graceful-restart notification)"
    r"|neighbor \S+ (activate|send-community.*|capability extended-nexthop|enforce-first-as)"
    r"|zebra nexthop kernel enable|ipv6 nd suppress-ra|link-detect"
)
_FORWARDING = {
    "ip forwarding": ("net.ipv4.ip_forward", "1"),
    "ipv6 forwarding": ("net.ipv6.conf.all.forwarding", "0"),
}


class Defaults:
    """FRR's defaults vary, so it is asked: a running config leaves them out."""

    def __init__(self, running_config: Callable[[], str], sysctls: Mapping[str, str]) -> None:
        self._running_config, self._sysctls = running_config, sysctls

    def restated_by(self, line: Line) -> bool:
        text, negative = " ".join(line.words), line.words[0] == "no"
        if sysctl := _FORWARDING.get(text.removeprefix("no ")):
            return (self._sysctls.get(*sysctl) == "0") == negative
        return bool(negative or _MAY_BE_DEFAULT.fullmatch(text)) and _subject(line) not in self._shown

    @cached_property
    def _shown(self) -> set[object]:
        return {_subject(line) for line, _ in lines_in(self._running_config())}


def _subject(line: Line) -> object:
    """Without a neighbour's values, which FRR respells: `send-community both` is shown as two lines."""
    length = line.words.index("neighbor") + 3 if "neighbor" in line.words[:2] else None
    return line.place, line.words[:length]
