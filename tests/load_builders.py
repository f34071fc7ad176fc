"""Small fabrics with speeds and traffic, for table tests of load."""

from fabriclab.checks.load import check
from fabriclab.model.load import Demand, Traffic
from tests.bgp_builders import BgpNet, G
from tests.builders import TIERS, link

FAR = "10.1.2.0/24"
"""The prefix of leaf2."""


def one_way(gigabits=400, source="leaf1", destination="leaf2"):
    return Demand("job", "all-to-all", (source,), (destination,), total=gigabits * G)


def fabric(links, *demands, racks=None, collisions=None, **intent):
    """Converged with equal weights. `links` gives each one's speed in gigabits; leaf N has 10.1.N.0/24."""
    cables = (link(ends, speed=speed and speed * G) for ends, speed in links.items())
    traffic = Traffic(demands or (one_way(),), racks or {}, collisions)
    net = BgpNet(*cables, tiers=TIERS, traffic=traffic, **intent)
    for name in net.fabric.nodes:
        if name.startswith("leaf"):
            net.rack(name, f"10.1.{name[4:]}.0/24")
    return net.converge()


def diamond(up=(400, 400), down=None, *demands, **options):
    """leaf1 and leaf2 under a spine for each speed in `up`."""
    links = {f"leaf1 spine{number}": speed for number, speed in enumerate(up, 1)}
    links |= {f"leaf2 spine{number}": speed for number, speed in enumerate(down or up, 1)}
    return fabric(links, *demands, **options)


def full_mesh(leaves, spines, *demands, **options):
    links = {f"leaf{leaf} spine{spine}": 400 for leaf in range(1, leaves + 1) for spine in range(1, spines + 1)}
    return fabric(links, *demands, **options)


def load_of(net, baseline=None):
    return check(net.context(baseline)).load


def gigabits(load):
    """What each loaded link is offered."""
    return {link.source: round(link.load / G, 6) for link in load.links if link.load}
