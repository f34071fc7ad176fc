"""What a real router would hear from the routers that a stand-in speaks for, under the bundled policy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ..router import RouterView

_RACK, _POD, _ECHO = "65000:1", "65000:2", "65000:6"


@dataclass(frozen=True)
class Route:
    prefix: str
    as_path: tuple[int, ...]
    communities: tuple[str, ...]
    bandwidth: int
    """The real speed, summed over the links that would bring the route."""
    alarm: str | None = None
    """While the stand-in hears this prefix, the route is ORIGIN incomplete."""
    quiet: Literal["sent", "withheld"] = "sent"
    """What becomes of it otherwise."""


class Routes:
    def __init__(self, routers: Mapping[str, RouterView], cumulative: bool) -> None:
        """`routers` are those of the whole design."""
        self._routers, self._cumulative = routers, cumulative

    def heard_by(self, router: str, members: frozenset[str]) -> list[Route]:
        """One path for each prefix: the one that the router would pass on, with the bandwidth of them all."""
        links = Counter(
            (each.node, each.group.speed or 0) for each in self._routers[router].neighbors if each.node in members
        )
        paths: dict[str, Route] = {}
        for name, speed in sorted(links, key=lambda link: _router_id(self._routers[link[0]])):
            for route in self._sent(self._routers[name], speed):
                first = paths.get(route.prefix) or replace(route, bandwidth=0)
                paths[route.prefix] = replace(first, bandwidth=first.bandwidth + route.bandwidth * links[name, speed])
        return list(paths.values())

    def _sent(self, sender: RouterView, speed: int) -> Iterator[Route]:
        """Upward, over one link."""
        yield from (Route(each, (sender.asn,), _communities(_RACK, sender), speed) for each in sender.originates)
        for echo in sender.echoes:
            yield Route(str(echo.pod.signal), (sender.asn,), (_ECHO,), speed, echo.region.signal, "withheld")
        below = [each for each in sender.neighbors if each.group.direction == "down"]
        if sender.blocks:
            alarms = {echo.pod.prefix: echo.region.signal for echo in self._routers[below[0].node].echoes}
            for block in sender.blocks:
                yield Route(block.prefix, (sender.asn,), _communities(_POD, sender), speed, alarms.get(block.prefix))
            return
        sums: Counter[str] = Counter()
        for each in below:
            sums[each.node] += each.group.speed or 0
        for name, total in sums.items():
            for route in self._sent(self._routers[name], total if self._cumulative else speed):
                yield replace(route, as_path=(sender.asn, *route.as_path))


def _communities(kind: str, router: RouterView) -> tuple[str, ...]:
    return kind, f"65001:{router.region}", f"65002:{router.pod}"


def _router_id(router: RouterView) -> list[int]:
    return [int(part) for part in router.router_id.split(".")]
