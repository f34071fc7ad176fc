"""Forgetting flap dampening's penalties, so that no scenario pays for the flaps of an earlier one.

`clear ip bgp dampening` leaves out IPv6, and does not work in FRR 10.3. Switching dampening off drops every penalty.
"""

from collections.abc import Iterator, Mapping

from ...analysis.frr.config import Statement
from ..frr.daemons import Daemons
from ..frr.held_routes import penalised_prefixes
from .configs import Configs


class Dampening:
    def __init__(self, routers: Mapping[str, Daemons], configs: Configs) -> None:
        self._routers, self._configs = routers, configs

    def switch_off(self) -> None:
        for router, lines in self._configured():
            penalised = penalised_prefixes(router)
            router.configure("bgpd", [each for line in lines for each in (*_context(line), f"no {line.text}")])
            for prefix in penalised:  # FRR 8 does not choose their best paths again by itself.
                router.text("bgpd", f"clear bgp {'ipv6 unicast ' if ':' in prefix else ''}prefix {prefix}")

    def switch_on(self) -> None:
        for router, lines in self._configured():
            router.configure("bgpd", [each for line in lines for each in (*_context(line), line.text)])

    def _configured(self) -> Iterator[tuple[Daemons, list[Statement]]]:
        for node in self._configs.original:
            if b"damp" not in self._configs.in_force(node).content or "bgpd" not in self._routers[node].alive():
                continue
            rejected = self._configs.rejected(node)
            statements = self._configs.parsed(node).bgp.statements
            if lines := [line for line in statements if _is_dampening(line) and line.line not in rejected]:
                yield self._routers[node], lines


def _is_dampening(line: Statement) -> bool:
    return line.starts("bgp", "dampening") or (line.starts("neighbor") and line.words[2:3] == ("dampening",))


def _context(line: Statement) -> list[str]:
    return [" ".join(line.block), " ".join(("address-family", *(line.family or ("ipv4", "unicast"))))]
