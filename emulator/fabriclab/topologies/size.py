"""The largest fabric that may be built."""

from dataclasses import asdict, dataclass

from ..model.errors import SettingError


@dataclass(frozen=True)
class Size:
    routers: int = 0
    links: int = 0
    nics: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.routers + other.routers, self.links + other.links, self.nics + other.nics)

    def __mul__(self, times: int) -> "Size":
        return Size(self.routers * times, self.links * times, self.nics * times)


LIMIT = Size(routers=20_000, links=500_000, nics=1_000_000)


def refuse_oversize(size: Size) -> None:
    limits = asdict(LIMIT)
    for what, count in asdict(size).items():
        if count > limits[what]:
            noun = "NICs" if what == "nics" else what
            raise SettingError(f"this fabric would have {count:,} {noun}, and the limit is {limits[what]:,}")
