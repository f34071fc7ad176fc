"""The keys of `fabric:` that every family has."""

from abc import abstractmethod
from ipaddress import IPv4Address, ip_network
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..common.schema import Asn, KeyProblem, Name, Prefix, Section, Speed
from ..model.design import Hardware, IpVersion
from .bundle import GIGABIT
from .size import Size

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

    @abstractmethod
    def size(self) -> Size:
        """What the family would build, so that too large a fabric is refused at once."""

    @property
    def pools(self) -> dict[IpVersion, str]:
        pools: dict[IpVersion, str] = {4: self.ipv4_pool, 6: self.ipv6_pool}
        return {version: pool for version, pool in pools.items() if self.ip in ("dual", f"ipv{version}")}

    @model_validator(mode="after")
    def _pools_have_their_version(self) -> Self:
        for version, pool in ((4, self.ipv4_pool), (6, self.ipv6_pool)):
            if ip_network(pool).version != version:
                raise KeyProblem(f"{pool} is not an IPv{version} prefix", f"ipv{version}_pool")
        return self


class GpuServers(Section):
    gpus_per_server: Count = 8
    gpu_speed: Speed = 400 * GIGABIT
    """The speed of each GPU's own NIC."""
