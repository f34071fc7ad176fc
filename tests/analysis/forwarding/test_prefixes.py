from ipaddress import ip_address, ip_network

from hypothesis import given
from hypothesis import strategies as st

from fabriclab.analysis.forwarding.prefixes import PrefixTree

SPACE = ip_network("10.0.0.0/27")
prefixes = st.sampled_from([each for length in range(27, 33) for each in SPACE.subnets(new_prefix=length)])


def longest(networks, address):
    return max((each for each in networks if address in each), key=lambda each: each.prefixlen)


@given(st.lists(prefixes, max_size=14), prefixes)
def test_the_addresses_across_a_prefix_meet_each_of_its_classes_once(networks, asked):
    tree = PrefixTree(map(str, networks))
    found = tree.addresses_across(asked)
    assert all(address in asked for address in found)
    assert sorted(longest(tree.networks, each) for each in found) == sorted({longest(tree.networks, a) for a in asked})


@given(st.lists(prefixes, max_size=14))
def test_an_address_is_in_the_class_of_its_longest_prefix(networks):
    tree = PrefixTree(map(str, networks))
    assert all(tree.networks[tree.class_of(address)] == longest(tree.networks, address) for address in SPACE)


def test_the_families_stay_apart():
    tree = PrefixTree(["0.0.0.0/8", "::/8"])
    assert str(tree.networks[tree.class_of(ip_address("::1"))]) == "::/8"
    assert str(tree.networks[tree.class_of(ip_address("fd00::1"))]) == "::/0"
