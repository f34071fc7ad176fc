"""A router that is given a config while it runs ends up as one that booted with it."""

from fabriclab.model.scenario import Apply
from fabriclab.model.topology import NodeFile
from tests.live.harness.labs import Driver, make_lab

COMMON = """frr defaults datacenter
bgp route-map delay-timer 1
route-map M permit 10
 set extcommunity bandwidth 1
exit
router bgp 65001
 bgp router-id 192.0.2.1
 neighbor G peer-group
 neighbor G remote-as external
 neighbor 10.99.0.1 peer-group G
 neighbor 10.99.0.2 remote-as 7
 address-family ipv6 unicast
  neighbor 10.99.0.2 activate
 exit-address-family
"""
# The aggregate is apart from the network: bgpd 10.3 crashes when it updates a `network` that `summary-only` hides.
CONFIGS = {
    "verbose": COMMON
    + """ no bgp ebgp-requires-policy
 bgp log-neighbor-changes
 no bgp network import-check
 neighbor G timers 2 6
 address-family ipv4 unicast
  neighbor G activate
  neighbor G send-community extended
  no neighbor 10.99.0.2 activate
  redistribute connected route-map M
  aggregate-address 172.16.0.0/12 summary-only
  network 10.0.0.0/8 route-map M
 exit-address-family
exit
interface eth1
 no shutdown
exit
route-map M permit 10
 set extcommunity bandwidth 2
exit
ip forwarding
no ipv6 forwarding
""",
    "plain": COMMON
    + """ address-family ipv4 unicast
  redistribute connected
  aggregate-address 172.16.0.0/12
  network 10.0.0.0/8 route-map M
  no network 10.0.0.0/8
 exit-address-family
exit
""",
}


def test_two_routers_exchange_their_configs_and_get_them_back(tmp_path, frr):
    with Driver(make_lab(tmp_path, ["verbose:eth1 plain:eth1"], CONFIGS), frr) as lab:

        def running():
            return [lab.run(node, "vtysh -c 'show running-config' | grep -v ^hostname") for node in CONFIGS]

        at_boot = running()
        files = (NodeFile(text.encode(), "new.conf") for text in reversed(CONFIGS.values()))
        snapshot = lab.do(Apply(dict(zip(CONFIGS, files, strict=True))))
        assert running() == at_boot[::-1]
        assert not any(node.problems for node in snapshot.nodes.values())
        lab.restore()
        assert running() == at_boot
