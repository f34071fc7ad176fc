"""A prefix with FRR's `ge` and `le`, such as `10.0.0.0/8 le 24`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_interface, ip_network


@dataclass(frozen=True)
class PrefixRange:
    """The prefixes inside a network whose lengths lie between two bounds, both included."""

    network: IPv4Network | IPv6Network
    shortest: int
    longest: int

    @property
    def is_exact(self) -> bool:
        return self.longest == self.network.prefixlen

    def __contains__(self, prefix: str) -> bool:
        version, first, length = _numbers(prefix)
        own = self.network
        return (
            version == own.version
            and self.shortest <= length <= self.longest
            and first & int(own.netmask) == int(own.network_address)
        )

    def __str__(self) -> str:
        if self.shortest == self.network.prefixlen:
            return str(self.network) if self.is_exact else f"{self.network} le {self.longest}"
        most = "" if self.longest == self.network.max_prefixlen else f" le {self.longest}"
        return f"{self.network} ge {self.shortest}{most}"


@lru_cache(maxsize=1 << 16)
def _numbers(prefix: str) -> tuple[int, int, int]:
    network = ip_network(prefix, strict=False)
    return network.version, int(network.network_address), network.prefixlen


def parse_prefix(text: str) -> IPv4Network | IPv6Network:
    try:
        address = ip_interface(text)
    except ValueError:
        address = None
    if address is None or "/" not in text or "%" in text:
        raise ValueError(f"{text!r} is not a prefix; write it like 10.1.0.0/16 or fd00:1::/32")
    if address.ip != address.network.network_address:
        raise ValueError(f"{text!r} has host bits set; did you mean {address.network}?")
    return address.network


@lru_cache(maxsize=1 << 10)
def parse_range(text: str) -> PrefixRange:
    """Reads a prefix or a range as a prefix list does. A ValueError offers the nearest valid one."""
    first, *words = text.split() or [""]
    network = parse_prefix(first)
    least, most = network.prefixlen, network.max_prefixlen
    bounds: dict[str, int] = {}
    for word, number in zip(words[::2], [*words[1::2], ""], strict=False):
        if word not in ("ge", "le"):
            raise ValueError(f"{text!r} is not a prefix range; {_advice(str(network), words, most)}")
        if word in bounds:
            raise ValueError(f"{text!r} has {word} twice; did you mean '{network} {word} {bounds[word]}'?")
        if not re.fullmatch("[0-9]{1,9}", number):
            raise ValueError(f"{text!r} needs a length after {word}; {_advice(str(network), words, most)}")
        bounds[word] = int(number)
    shortest, longest = bounds.get("ge", least), bounds.get("le", most if bounds else least)
    if not least <= shortest <= longest <= most:
        nearest = PrefixRange(network, *sorted(min(max(each, least), most) for each in (shortest, longest)))
        rule = f"its lengths must keep {least} <= ge <= le <= {most}"
        raise ValueError(f"{text!r} is not a prefix range: {rule}; did you mean '{nearest}'?")
    return PrefixRange(network, shortest, longest)


def _advice(network: str, words: list[str], most: int) -> str:
    """The range that was probably meant by such as `le24`, `le /24`, `gt 24` or `<= 24`."""
    steps = {"ge": ("ge", 0), ">=": ("ge", 0), "gt": ("ge", 1), ">": ("ge", 1)}
    steps |= {"le": ("le", 0), "<=": ("le", 0), "lt": ("le", -1), "<": ("le", -1), "upto": ("le", 0)}
    meant = [network]
    for word, number in re.findall(r"([a-z<>=]+)[ /]*([0-9]{1,3})", " ".join(words).lower()):
        if word == "eq":
            meant.append(f"ge {number} le {number}")
        elif word in steps:
            meant.append(f"{steps[word][0]} {int(number) + steps[word][1]}")
    if len(meant) > 1:
        with suppress(ValueError):
            return f"did you mean '{parse_range(' '.join(meant))}'?"
    return f"write it like '{network} le {most}' or '{network} ge {most}'"
