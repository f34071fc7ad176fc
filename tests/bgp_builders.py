"""A `Net` whose routers also have BGP state: an established, unnumbered eBGP session on each link to a speaker."""

from dataclasses import replace

from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState
from fabriclab.model.fabric import NodeKind
from fabriclab.reports.text import finding_text
from tests.builders import Net

M, G = 10**6, 10**9


def assert_findings(verdict, *expected):
    """Each of `expected` is `"severity code"`, followed by phrases of that finding. Any other finding fails."""
    assert [f"{finding.severity} {finding.code}" for finding in verdict.findings] == [each[0] for each in expected]
    for finding, (_, *phrases) in zip(verdict.findings, expected, strict=True):
        for phrase in phrases:
            assert phrase in finding_text(finding)


class BgpNet(Net):
    """Routers are in AS 65001, 65002 and so on, in the order in which the links name them."""

    def __init__(self, *links, **options):
        super().__init__(*links, **options)
        nodes = self.fabric.nodes
        routers = [name for name, node in nodes.items() if node.kind is NodeKind.ROUTER]
        asns = {name: 65000 + number for number, name in enumerate(routers, 1)}
        for name, asn in asns.items():
            neighbors = tuple(
                BgpNeighbor(
                    near.interface, "Established", asns.get(far.node), None, near.interface, False, (4, 6), (4, 6)
                )
                for near, far in self.fabric.peer_of.items()
                if near.node == name and nodes[far.node].kind in (NodeKind.ROUTER, NodeKind.INJECTOR)
            )
            self.router(name, f"router bgp {asn}\n", BgpState(asn, f"192.0.2.{asn % 100}", neighbors))

    def state(self, node, **fields):
        self.routers[node] = replace(self.routers[node], **fields)
        return self

    def bgp(self, node, **fields):
        return self.state(node, bgp=replace(self.routers[node].bgp, **fields))

    def configure(self, node, *lines):
        """Add lines to the config, whose first opens the BGP instance."""
        return self.state(node, config=self.routers[node].config + "".join(f"{line}\n" for line in lines))

    def neighbor(self, node, current, **fields):
        neighbors = self.routers[node].bgp.neighbors
        return self.bgp(node, neighbors=tuple(replace(n, **fields) if n.name == current else n for n in neighbors))

    def down(self, first, second):
        for node, peer in ((first, second), (second, first)):
            self.neighbor(node, peer, state="Idle", negotiated=())
        return self

    def stop_bgpd(self, node):
        for near in self.fabric.ports_of[node]:
            self.down(node, near.interface)
        return self.state(node, bgp=None, daemons=("zebra",))

    def path(self, node, prefix, neighbor=None, used=True, **fields):
        """Add a path; without a neighbour, the router's own."""
        paths = self.routers[node].bgp.paths
        known = paths.get(prefix, ())
        path = BgpPath(neighbor, best=used and not any(each.best for each in known), multipath=used, **fields)
        return self.bgp(node, paths={**paths, prefix: (*known, path)})

    def forget(self, node, prefix):
        paths = {known: each for known, each in self.routers[node].bgp.paths.items() if known != prefix}
        return self.bgp(node, paths=paths).unroute(node, prefix)

    def learn(self, node, prefix, bandwidths, weights=None):
        """Use a path from each neighbour in `bandwidths`, and put them in the kernel. Weight 0 leaves one out."""
        for neighbor, bandwidth in bandwidths.items():
            self.path(node, prefix, neighbor, bandwidth=bandwidth, as_path=(64512,))
        hops = zip(bandwidths, weights or [1] * len(bandwidths), strict=True)
        return self.route(node, prefix, *(f"{neighbor}*{weight}" for neighbor, weight in hops if weight))

    def send(self, node, neighbor, *prefixes):
        return self.bgp(node, advertised={**self.routers[node].bgp.advertised, neighbor: prefixes})
