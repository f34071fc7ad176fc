"""The search for leaks skips most flows, and must still find what following all of them finds."""

import random

import pytest

from fabriclab.analysis.forwarding.flow import DELIVERED
from fabriclab.checks.isolation import tenant_traffic
from fabriclab.model.kernel import Rule
from tests.checks.test_tenants import anycast, on_a_trunk, with_outside_router
from tests.tenant_builders import sealed, two_tenants

LABS = (
    two_tenants,
    lambda: two_tenants(blue="10.1"),
    on_a_trunk,
    lambda: on_a_trunk("10.1"),
    with_outside_router,
    anycast,
)
PREFIXES = (
    "0.0.0.0/0", "10.0.0.0/8", "10.0.0.2/32", "10.1.1.0/24", "10.1.2.0/24", "10.1.2.10/32", "10.1.2.128/25",
    "10.2.0.0/16", "10.2.1.0/24", "10.5.0.0/24", "10.9.0.0/24",
)  # fmt: skip


def spoil(net, dice):
    """Gives one of a leaf's tables a route of another, a route into a VRF, or a discard; or adds a rule."""
    leaf, prefix = dice.choice(["leaf1", "leaf2"]), dice.choice(PREFIXES)
    vrfs = [name for name, each in net.interfaces[leaf].items() if each.table]
    table = net.table(leaf, dice.choice(["", *vrfs]))
    match dice.randrange(6):
        case 0:
            net.route(leaf, prefix, f"{dice.choice(vrfs)}@", table=table)
        case 1:
            net.route(leaf, prefix, type=dice.choice(["blackhole", "throw"]), table=table)
        case 2:
            rule = Rule(4, dice.choice([500, 2000]), table=table, destination=prefix)
            net.kernel(leaf, rules=(*net.kernel_fields[leaf]["rules"], rule))
        case _:
            groups = [each for each in net.routes[leaf].values() if each.type == "unicast"]
            net.put(leaf, prefix, dice.choice(groups), table)


@pytest.mark.parametrize("lab", range(len(LABS)))
def test_it_finds_what_following_every_flow_finds(lab):
    between_vrfs = 0
    for seed in range(15):
        dice = random.Random(f"{lab} {seed}")
        net = sealed(LABS[lab]()) if seed % 2 else LABS[lab]()
        for _ in range(dice.randrange(1, 7)):
            spoil(net, dice)
        context = net.context()
        traffic, forwarding = tenant_traffic(context), context.forwarding
        expected = {
            (source.name, claim.tenant, number)
            for claim, classes in forwarding.plan.destinations[4].items()
            for number in classes
            for source in forwarding.plan.sources[4]
            if source.header.tenant != claim.tenant and not traffic.is_own(source, number, claim)
            if len(traffic.tenants_at(source.node, source.vrf)) == 1
            if DELIVERED
            in forwarding.flow(number, source.header._replace(tenant=claim.tenant)).dispositions(
                forwarding.origin(source.node, source.vrf)
            )
        }
        found = {
            (source.name, leak.destination, each.classes[0])
            for leak in traffic.leaks
            for each in leak.traffic
            for source, ends in each.by_source.items()
            if DELIVERED in ends and len(traffic.tenants_at(source.node, source.vrf)) == 1
        }
        assert found == expected, seed
        between_vrfs += any(tenant for _, tenant, _ in found)
    assert between_vrfs
