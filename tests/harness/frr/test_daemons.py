from fabriclab.harness.frr.daemons import parse_timers

LISTING = """
Showing timers for default
--------------------------
  (bgp_holdtime_timer)                              00:00:06.815
  work_queue_run                                    --:--:--
  subgroup_coalesce_timer                           -00:00:00.002
  ospf6_lsa_expire                                  01:02:03.500

Showing timers for BGP I/O thread
---------------------------------
"""


def test_an_overdue_timer_is_still_pending():
    assert parse_timers(LISTING) == [
        ("bgp_holdtime_timer", 6.815),
        ("work_queue_run", 0),
        ("subgroup_coalesce_timer", 0),
        ("ospf6_lsa_expire", 3723.5),
    ]
