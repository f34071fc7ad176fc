"""The keys of `fabric:` that every family has, and the types that families build their own keys from."""

import re
from abc import abstractmethod
from collections import Counter
from ipaddress import IPv4Address, ip_network
from itertools import groupby
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PlainSerializer, WithJsonSchema, model_validator

from ..common.schema import Asn, KeyProblem, Name, Prefix, Section, Speed
from ..common.units import format_speed, parse_speed
from ..model.design import Hardware, IpVersion
from .size import Size

MAX_MEMBERS = 1024
MAX_TENANTS = 1000
MAX_NAME_LENGTH = 60
GIGABIT = 10**9
_TERM = re.compile(r"(?:([0-9]{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*)?(.*)", re.IGNORECASE | re.DOTALL)


def parse_bundle(text: str) -> tuple[int, ...]:
    """The speed of each link."""
    speeds: list[int] = []
    for term in text.split("+"):
        ((count_text, speed_text), *_) = _TERM.findall(term.strip())
        count, speed = int(count_text or 1), parse_speed(speed_text)
        if not count or not speed:
            raise ValueError(f"{term.strip()!r} has no capacity; write links like 400G, 4 x 400G or 800G + 400G")
        if len(speeds) + count > MAX_MEMBERS:
            raise ValueError(f"at most {MAX_MEMBERS} links can join two nodes")
        speeds += [speed] * count
    return tuple(speeds)


def format_bundle(speeds: tuple[int, ...]) -> str:
    runs = ((len(list(run)), format_speed(speed)) for speed, run in groupby(speeds))
    return " + ".join(speed if count == 1 else f"{count} x {speed}" for count, speed in runs)


def _read(value: object) -> tuple[int, ...]:
    if isinstance(value, list | dict):
        raise ValueError("write parallel links on one line, like 4 x 400G or 800G + 400G")
    return parse_bundle(str(value))


Bundle = Annotated[
    tuple[int, ...],
    BeforeValidator(_read),
    PlainSerializer(format_bundle),
    WithJsonSchema({"type": "string", "examples": ["400G", "4 x 400G", "800G + 400G"]}),
]


Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Metres = Annotated[float, Field(ge=0)]


class NodeOverride(Section):
    name: Name | None = None
    """The name that it has everywhere else."""
    asn: Asn | None = None
    router_id: IPv4Address | None = None
    prefixes: tuple[Prefix, ...] = ()
    """Its rack's prefix, in either or both IP versions."""


class HardwareSection(Section):
    ports: Count | None = None
    """How many ports each switch has."""
    port_speed: Speed | None = None
    """Slower links share a port by breakout. Without a speed, each link takes a whole port."""
    deep_buffer: bool | None = None
    """Whether it may end long links. Only `bag`, `hub` and `backbone` may, unless set."""
    shallow_reach_m: Metres = Hardware.shallow_reach_m
    """The longest link, in metres, that it may end without deep buffers."""
    max_oversubscription: Annotated[float, Field(gt=0)] | None = None
    """The most capacity that a switch may have downwards for each unit upwards."""


class TenantSection(Section):
    racks: Annotated[
        tuple[str, ...],
        Field(min_length=1),
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
    ] = ()
    """Nodes, roles, pods, regions or domains, or names with * and ?. Unless set, every rack that has servers."""
    ipv4_pool: Prefix | None = None
    """Where its IPv4 prefixes come from. Tenants may name the same pool. Unless set, a part of 100.64.0.0/10."""
    ipv6_pool: Prefix | None = None
    """Where its IPv6 prefixes come from. Unless set, a /32 of fd01::/16."""

    @model_validator(mode="after")
    def _pools_have_their_version(self) -> Self:
        _require_versions(self.ipv4_pool, self.ipv6_pool)
        return self


def _require_versions(ipv4_pool: str | None, ipv6_pool: str | None) -> None:
    for version, pool in ((4, ipv4_pool), (6, ipv6_pool)):
        if pool and ip_network(pool).version != version:
            raise KeyProblem(f"{pool} is not an IPv{version} prefix", f"ipv{version}_pool")


def _by_name(value: object) -> object:
    """Tenants as a mapping, from any of the three ways to write them."""
    if isinstance(value, dict):
        return {name: {} if keys is None else keys for name, keys in value.items()}
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        if twice := [name for name, count in Counter(value).items() if count > 1]:
            raise ValueError(f"{twice[0][:80]!r} is listed twice")
        return {name: {} for name in value}
    if re.fullmatch("[0-9]{1,9}", str(value)) and int(str(value)) <= MAX_TENANTS:
        return {f"tenant{number + 1}": {} for number in range(int(str(value)))}
    raise ValueError(f"write a number up to {MAX_TENANTS}, a list of names, or a mapping from names to their keys")


Tenants = Annotated[
    dict[str, TenantSection],
    Field(max_length=MAX_TENANTS),
    BeforeValidator(_by_name, NonNegativeInt | list[str] | dict[str, TenantSection | None]),
]


class FabricParameters(Section):
    kind: str
    ip: Literal["dual", "ipv4", "ipv6"] = "dual"
    """The IP versions that the fabric carries."""
    ipv4_pool: Prefix = "10.0.0.0/8"
    """Where IPv4 prefixes come from."""
    ipv6_pool: Prefix = "fd00::/16"
    """Where IPv6 prefixes come from."""
    first_asn: Asn | None = None
    """Numbers the ASNs in sequence from here, instead of by place."""
    overrides: dict[Name, NodeOverride] = Field(default_factory=dict)
    """Other names, numbers and prefixes, by the node's generated name."""
    hardware: dict[Name, HardwareSection] = Field(default_factory=dict)
    """What `fabriclab plan` holds the switches to, by role."""
    tenants: Tenants = Field(default_factory=dict)
    """A number, names, or a mapping by name. Each has a VRF, joined by EVPN, and is isolated from the others."""

    @abstractmethod
    def size(self) -> Size:
        """What the family would build, so that too large a fabric is refused at once."""

    @property
    def pools(self) -> dict[IpVersion, str]:
        pools: dict[IpVersion, str] = {4: self.ipv4_pool, 6: self.ipv6_pool}
        return {version: pool for version, pool in pools.items() if self.ip in ("dual", f"ipv{version}")}

    @model_validator(mode="after")
    def _pools_have_their_version(self) -> Self:
        _require_versions(self.ipv4_pool, self.ipv6_pool)
        return self


class GpuServers(Section):
    gpus_per_server: Count = 8
    gpu_speed: Speed = 400 * GIGABIT
    """The speed of each GPU's own NIC."""
