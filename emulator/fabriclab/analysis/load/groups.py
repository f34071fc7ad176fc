"""Which endpoints a name in a demand stands for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from ...model.errors import InputError
from ...model.intent import Endpoint, Intent
from ...model.spelling import suggestion
from ...model.traffic import Rack, RackUse

_SINGLE_GPU = Rack()


class Groups:
    def __init__(self, intent: Intent, endpoints: Sequence[Endpoint]) -> None:
        self._racks = intent.traffic.racks
        self._nodes = {endpoint.name: intent.fabric.nodes[endpoint.node] for endpoint in endpoints}
        by_node: dict[str, list[str]] = defaultdict(list)
        places: dict[str, list[str]] = defaultdict(list)
        for name, node in self._nodes.items():
            by_node[node.name].append(name)
            for label in dict.fromkeys(filter(None, (node.region, node.pod, node.role))):
                places[label].append(name)
        domains = {
            domain: [name for node in nodes for name in by_node.get(node, ())]
            for domain, nodes in intent.domains.items()
        }
        # Where a name has several meanings, the last one here wins.
        meanings = places, domains, by_node, {name: [name] for name in self._nodes}
        self.by_name = {name: members for each in meanings for name, members in each.items() if members}

    def rack(self, endpoint: str) -> Rack:
        return self._racks.get(endpoint, _SINGLE_GPU)

    def members(self, names: Iterable[str], use: RackUse = "gpu") -> list[str]:
        """Of each group, the racks with this use, if it has any: a region's GPUs, and not its front end."""
        found: list[str] = []
        for name in names:
            matches = self._matches(name)
            found += self._with_use(matches, use) or matches
        return list(dict.fromkeys(found))

    def everyone(self) -> list[str]:
        return self.members(["*"])

    def storage(self) -> list[str]:
        return self._with_use(self._nodes, "storage")

    def regions(self) -> list[list[str]]:
        regions: dict[str, list[str]] = defaultdict(list)
        for name in self.everyone():
            if region := self._nodes[name].region:
                regions[region].append(name)
        return list(regions.values())

    def _matches(self, name: str) -> list[str]:
        found = self.by_name.get(name) or [each for each in self._nodes if fnmatchcase(each, name)]
        if not found:
            raise InputError(f"{name[:80]!r} names no endpoint, nor a group with one; {suggestion(name, self.by_name)}")
        return found

    def _with_use(self, names: Iterable[str], use: RackUse) -> list[str]:
        return [name for name in names if name in self._racks and self._racks[name].use == use]
