"""Three leaves with the VRFs red and blue around one spine, with the EVPN state that FRR would report.

hostN is in red on leafN, in 10.1.N.0/24. host9 is in blue on leaf1, in 10.9.1.0/24.
"""

from dataclasses import replace

from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState, PathDetails
from fabriclab.model.evpn import PREFIX, EvpnPath, EvpnRoute, EvpnState, Vni
from tests.overlay_builders import underlay, vtep

LEAVES = {f"leaf{number}": f"10.1.{number}.0/24" for number in (1, 2, 3)}
USUAL = {"imports": "1:100", "exports": "1:100", "advertises": True, "gateway_vrf": "red"}
CONFIG = """vrf red
 vni 100
exit-vrf
router bgp {asn}
 neighbor spine1 interface remote-as external
 address-family l2vpn evpn
  neighbor spine1 activate
  advertise-all-vni
exit
router bgp {asn} vrf red
 address-family ipv4 unicast
  redistribute connected
 address-family l2vpn evpn
  {advertise}
  route-target import {imports}
  route-target export {exports}
"""


def fabric(**leaves):
    """For each leaf that is named, how it differs from `USUAL`."""
    settings = {leaf: USUAL | leaves.get(leaf, {}) for leaf in LEAVES}
    net = underlay(3, 1, "leaf1 host1", "leaf2 host2", "leaf3 host3", "leaf1 host9").l3vni("red", 100, **LEAVES)
    net.attach("host9", "leaf1", "10.9.1.10/24", vrf="blue")
    exporting = [leaf for leaf, own in settings.items() if own["advertises"] and own["gateway_vrf"] == "red"]
    for number, (leaf, own) in enumerate(settings.items(), 1):
        host = f"host{number}"
        net.attach(host, leaf, f"10.1.{number}.10/24", vrf=own["gateway_vrf"])
        net.endpoints[host] = replace(net.endpoints[host], tenant="red")
        paths = {LEAVES[leaf]: (BgpPath(None, best=True),)} if own["gateway_vrf"] == "red" else {}
        for other in LEAVES.keys() - {leaf}:
            if other in exporting and settings[other]["exports"] == own["imports"]:
                details = PathDetails(from_rd=f"{vtep(other)}:2")
                paths[LEAVES[other]] = (BgpPath("spine1", best=True, next_hop=vtep(other), details=details),)
            else:
                net.unroute(leaf, LEAVES[other])
        config = CONFIG.format(asn=_asn(leaf), advertise="advertise ipv4 unicast" * own["advertises"], **own)
        targets = {"import_targets": (own["imports"],), "export_targets": (own["exports"],)}
        vnis = {100: Vni(100, 3, "red", "vni100", "br100", rd=f"{vtep(leaf)}:2", **targets)}
        routes = tuple(_route(leaf, origin, settings[origin]) for origin in exporting)
        _router(
            net,
            leaf,
            config,
            ["spine1"],
            EvpnState(True, routes, vnis),
            red=BgpState(_asn(leaf), vtep(leaf), paths=paths),
        )
    routes = tuple(_route("spine1", origin, settings[origin]) for origin in exporting)
    _router(net, "spine1", "router bgp 65000\n address-family l2vpn evpn", LEAVES, EvpnState(routes=routes))
    return net


def _asn(node):
    return 65000 + int(node[-1]) * node.startswith("leaf")


def _route(node, origin, settings):
    way = [] if node == origin else [origin] if node == "spine1" else ["spine1", origin]
    as_path = tuple(map(_asn, way))
    path = EvpnPath(next(iter(way), None), vtep(origin), (100,), (settings["exports"],), best=True, as_path=as_path)
    sent_to = tuple(LEAVES) if node == "spine1" else ("spine1",)
    return EvpnRoute(PREFIX, f"{vtep(origin)}:2", (path,), LEAVES[origin], sent_to=sent_to)


def _router(net, node, config, peers, evpn, **vrf_bgp):
    families = {"families": (4,), "negotiated": (4,), "evpn_activated": True, "evpn_negotiated": True}
    neighbors = tuple(BgpNeighbor(peer, "Established", _asn(peer), interface=peer, **families) for peer in peers)
    net.router(node, config, BgpState(_asn(node), f"192.0.2.{_asn(node) % 100}", neighbors))
    net.routers[node] = replace(net.routers[node], vrf_bgp=vrf_bgp, evpn=evpn, covers_vrfs=True)
