from fabriclab.harness.frr.zebra import selected_routes

TABLE = """Codes: K - kernel route, C - connected, L - local, S - static,
       > - selected route, * - FIB route, q - queued, r - rejected, b - backup

IPv4 unicast VRF default:
K>* 0.0.0.0/0 [0/0] via 192.0.2.1, eth9, 00:00:09
C>* 10.0.1.0/24 is directly connected, lo, 00:00:09
L>* 10.0.1.1/32 is directly connected, lo, 00:00:09
B>* 10.0.2.0/24 [20/0] via fe80::1, eth1, weight 25, 00:00:05
  *                    via fe80::2, eth2.10 onlink, weight 75, 00:00:05
                       via fe80::3, eth3 inactive, weight 1, 00:00:05
S   10.0.2.0/24 [250/0] via 10.9.9.9, eth4, weight 1, 00:00:09
                        via 10.9.9.8, eth5, weight 1, 00:00:09
B>  10.0.3.0/24 [200/0] via 192.0.2.2 (recursive), weight 1, 00:00:02
  *                       via 10.0.12.2, eth1, src 10.0.1.1, weight 1, 00:00:02
                        via 192.0.2.3 inactive, weight 1, 00:00:02
O[2]>q 10.0.4.0/24 [110/20] is directly connected, eth2 (vrf red), weight 1, 00:00:02
  b                         via 10.0.13.3, eth3, weight 1
S>* 10.1.0.0/16 [1/0] unreachable (blackhole), weight 1, 00:00:09
S>* 10.2.0.0/16 [1/0] via 10.9.9.9, weight 1, 00:00:09
S>r fd00:1::/64 from fd00:2::/64 [1/0] via fd00::9, eth1, weight 1, 00:00:09
"""


def test_only_the_usable_hops_of_zebras_own_selected_routes_count():
    assert selected_routes(TABLE) == {
        "10.0.2.0/24": {"eth1", "eth2.10"},
        "10.0.3.0/24": {"eth1"},
        "10.0.4.0/24": {"eth2"},
        "10.1.0.0/16": set(),
        "10.2.0.0/16": set(),
        "fd00:1::/64 from fd00:2::/64": {"eth1"},
    }
