"""Small EVPN fabrics that declare no endpoints, with configs from which their intent is derived."""

from dataclasses import replace
from ipaddress import ip_interface

from fabriclab.analysis.endpoints import endpoints
from fabriclab.model.bgp import BgpNeighbor, BgpPath, BgpState
from fabriclab.model.errors import Location
from fabriclab.model.topology import ExecLine
from tests.overlay_builders import underlay, vtep

EVPN_SESSION = BgpNeighbor("spine1", "Established", 65100, None, "spine1", evpn_activated=True, evpn_negotiated=True)
ROUTED = """vrf {vrf}
 vni {vni}
exit-vrf
router bgp 65000 vrf {vrf}
 address-family ipv4 unicast
  redistribute connected
 exit-address-family
 address-family l2vpn evpn
  advertise ipv4 unicast
 exit-address-family
exit
"""


def fabric(*further, leaves=2, **intent):
    """Leaves that originate their VTEP addresses. The builders' own endpoints are ignored."""
    net = underlay(leaves, 2, *further, **{"endpoints": None, **intent})
    for name in net.fabric.nodes:
        if name.startswith("leaf"):
            net.router(name, bgp=BgpState(65000, vtep(name), (EVPN_SESSION,)))
            originate(net, name, f"{vtep(name)}/32")
        elif name.startswith("spine"):
            configure(net, name, "router bgp 65100", "exit")
    return net


def configure(net, node, *lines):
    router = net.routers.get(node) or net.router(node).routers[node]
    net.routers[node] = replace(router, config=router.config + "".join(f"{line}\n" for line in lines))
    return net


def originate(net, leaf, prefix):
    router = configure(net, leaf, "router bgp 65000", f" network {prefix}", "exit").routers[leaf]
    paths = router.bgp.paths | {prefix: (BgpPath(None, best=True),)}
    net.routers[leaf] = replace(router, bgp=replace(router.bgp, paths=paths))
    return net


def unconfigure(net, node, text):
    assert text in net.routers[node].config
    net.routers[node] = replace(net.routers[node], config=net.routers[node].config.replace(text, "", 1))
    return net


def routed(net, vrf, vni, **prefixes):
    for leaf in prefixes:
        configure(net, leaf, ROUTED.format(vrf=vrf, vni=vni))
    return net.l3vni(vrf, vni, **prefixes)


def sealed(net):
    """Ends every look-up in its VRF, so that nothing falls through to the underlay."""
    for node, interfaces in net.interfaces.items():
        if vrfs := [each for each in interfaces.values() if each.table]:
            rules = net.kernel_fields[node]["rules"]
            net.kernel(node, rules=tuple(replace(each, priority=each.priority or 32765) for each in rules))
            for each in vrfs:
                net.route(node, "0.0.0.0/0", type="unreachable", metric=4278198272, table=each.table)
    return net


def two_tenants(*further, blue="10.2", **intent):
    """host1 and host2 are in red, and host3 and host4 in blue. The odd ones are on leaf1."""
    net = fabric("leaf1 host1", "leaf2 host2", "leaf1 host3", "leaf2 host4", *further, **intent)
    for vrf, vni, first, hosts in (("red", 100, "10.1", (1, 2)), ("blue", 200, blue, (3, 4))):
        routed(net, vrf, vni, leaf1=f"{first}.1.0/24", leaf2=f"{first}.2.0/24")
        for leaf, host in enumerate(hosts, 1):
            net.attach(f"host{host}", f"leaf{leaf}", f"{first}.{leaf}.10/24", vrf)
    return net


def two_segments(*further, second="10.8.0", **intent):
    """host1 and host2 are in VNI 10, and host3 and host4 in VNI 20. Neither has a gateway."""
    net = fabric("leaf1 host1", "leaf2 host2", "leaf1 host3", "leaf2 host4", *further, **intent)
    net.l2vni(10, leaf1="host1", leaf2="host2").l2vni(20, leaf1="host3", leaf2="host4")
    for number, subnet in enumerate(("10.9.0", "10.9.0", second, second), 1):
        net.host(f"host{number}", f"leaf{2 - number % 2}", f"{subnet}.{10 + number}/24", gateway=False)
    return net


def gateway(net, leaf, bridge, address, vrf="red", own=None):
    """An anycast gateway on an SVI; or on a macvlan, if the SVI has an address of its own."""
    name = f"{bridge}v" if own else bridge
    if own:
        net.macvlan(leaf, name, bridge, "00:00:5e:00:01:01")
    else:
        net.mac(leaf, bridge, "00:00:5e:00:01:01")
    if vrf:
        net.vrf(leaf, vrf, bridge, name)
    return (net.address(leaf, bridge, own) if own else net).address(leaf, name, address)


def via(net, host, interface, address):
    return net.route(host, "0.0.0.0/0", f"{interface}@{ip_interface(address).ip}")


def tenants(net):
    """The names of the endpoints in each tenant."""
    found = {}
    for each in endpoints(net.intent(), net.snapshot()):
        found.setdefault(each.tenant, []).append(each.name)
    return {tenant: " ".join(sorted(names)) for tenant, names in found.items()}


def with_exec(context, node, *commands):
    """Gives a node of a baseline `exec` lines, numbered from 1."""
    lines = tuple(ExecLine(each, Location("lab.clab.yml", number)) for number, each in enumerate(commands, 1))
    context.snapshot.nodes[node] = replace(context.snapshot.nodes[node], exec=lines)
    return context
