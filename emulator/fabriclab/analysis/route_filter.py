"""Chooses routes as an engineer asks for them: by an address, a prefix or a range."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

from ..common.prefix_range import PrefixRange, parse_range
from ..model.errors import InputError
from .forwarding.prefixes import Address, parse_network


def looks_like_a_filter(text: str) -> bool:
    return bool(re.match(r"\d+\.\d|[0-9a-fA-F]*:", text))


class RouteFilter:
    """An address chooses its longest match, a prefix only itself, and a range what a prefix list would."""

    def __init__(self, text: str) -> None:
        self.address: Address | None = None
        self.range: PrefixRange | None = None
        with suppress(ValueError):
            self.address = ip_address(text)
            return
        if "/" not in text:
            raise InputError(
                f"{text!r} is not an address, a prefix or a range; write 10.1.0.1, 10.1.0.0/16 or '10.0.0.0/8 le 24'"
            )
        try:
            self.range = parse_range(text)
        except ValueError as error:
            raise InputError(str(error)) from None

    def select_all(self, prefixes: Iterable[str]) -> list[str]:
        """Like `select`, but an address chooses every prefix that holds it."""
        if self.range is not None:
            return [prefix for prefix in prefixes if prefix in self.range]
        return [prefix for prefix in prefixes if self.address in parse_network(prefix)]

    def select(self, prefixes: Iterable[str]) -> set[str]:
        found = self.select_all(prefixes)
        return set(
            found if self.address is None else sorted(found, key=lambda each: parse_network(each).prefixlen)[-1:]
        )
