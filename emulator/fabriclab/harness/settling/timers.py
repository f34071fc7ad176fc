"""FRR's pending timers. Each one is waited for, unless it is known to change no route.

Timers are named after the functions that FRR 8.4 to 10.7 schedule.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from ...model.recording import Activity
from ..frr.bgp import Json, families, neighbor_name, suppressed_for_s
from ..frr.daemons import Daemons, NoAnswer, Timer
from ..frr.tables import show_bgp
from .poll import Poll

_TIMED_DAEMONS = ("zebra", "bgpd", "ospfd", "ospf6d", "isisd", "staticd", "bfdd", "mgmtd")
_ZEBRA_POLICY = re.compile(r"^ *ip(v6)? (protocol|nht|import-table) .*route-map", re.MULTILINE)

_HARMLESS_TIMERS = {
    "they keep sessions, whose states are waited for": (
        "bgp_start_timer bgp_connect_timer bgp_holdtime_timer bgp_bfd_strict_holdtime_expire rtadv_timer "
        "wheel_timer_thread start_icmpv6_join_timer bfd_xmt_cb bfd_recvtimer_cb bfd_echo_xmt_cb bfd_echo_recvtimer_cb "
        "sbfd_init_xmt_cb sbfd_init_recvtimer_cb sbfd_echo_xmt_cb sbfd_echo_recvtimer_cb"
    ),
    "they keep adjacencies, whose states and retransmission lists are waited for": (
        "ospf_hello_timer ospf_hello_reply_timer ospf_poll_timer ospf_inactivity_timer ospf_wait_timer "
        "ospf_db_desc_timer ospf_ls_req_timer ospf_ls_upd_timer ospf_ls_rxmt_timer ospf_ls_ack_timer "
        "ospf_ls_ack_delayed_timer ospf6_hello_send p2xp_unicast_hello_send inactivity_timer wait_timer "
        "ospf6_dbdesc_send ospf6_lsreq_send ospf6_lsack_send_interface send_hello_cb isis_adj_expire isis_receive "
        "send_l1_csnp send_l2_csnp send_l1_psnp send_l2_psnp tx_queue_send_event"
    ),
    "they refresh and age what is already known": (
        "ospf_lsa_refresh_walker ospf_lsa_maxage_walker ospf_maxage_lsa_remover ospf6_lsa_refresh ospf6_lsa_expire "
        "ospf6_maxage_remover lsp_tick dyn_cache_cleanup if_zebra_speed_update irdp_send_thread"
    ),
    "they free memory, or only bear on the next change": (
        "zebra_nhg_timer update_subgroup_merge_check_thread_cb ospf6_neighbor_last_dbdesc_release tcmalloc_timer "
        "bgp_startup_timer_expire spf_backoff_holddown_elapsed spf_backoff_timetolearn_elapsed"
    ),
    "the scanner is waited for where it could change something": "bgp_conditional_adv_timer",
    "they serve operators, collectors and a switch's platform": (
        "vty_timeout frr_signal_timer systemd_send_watchdog agentx_timeout zlog_5424_reconnect resolver_cb_literal "
        "resolver_cb_timeout pullwr_run msg_client_connect_timer timer_walk_start timer_walk_continue "
        "fe_session_periodic_notify_timer bgp_dump_interval_func bmp_active_thread bmp_stats sync_expired "
        "bfd_dplane_client_connect zebra_ptm_connect zebra_mlag_connect fpm_connect fpm_process_queue "
        "fpm_process_wedged fpm_lsp_reset fpm_lsp_send fpm_nhg_reset fpm_nhg_send fpm_rib_reset fpm_rib_send "
        "fpm_rmac_send zfpm_connect_cb zfpm_conn_up_thread_cb zfpm_conn_down_thread_cb zfpm_stats_timer_cb"
    ),
    "they serve MPLS, which the checks report as not modelled": (
        "bgp_start_label_manager bgp_sync_label_manager bgp_zebra_tm_connect sr_start_label_manager "
        "zebra_pw_install_retry ospf_opaque_lsa_refresh_timer ospf_opaque_type9_lsa_originate "
        "ospf_opaque_type10_lsa_originate ospf_opaque_type11_lsa_originate"
    ),
    "it only reports on Ethernet segments": "bgp_evpn_run_consistency_checks",
    # A port that it did hold down would lack its carrier, which is waited for.
    "it holds ports down with `protodown`, which a veth ignores": "zebra_evpn_mh_startup_delay_exp_cb",
}
_HARMLESS = frozenset(function for functions in _HARMLESS_TIMERS.values() for function in functions.split())

_GRACEFUL_RESTART = "waits for a graceful restart"
_LONG_LIVED = "keeps stale routes for a long-lived graceful restart"
_DAMPENED = "suppresses routes by flap dampening"
_START_UP_METRIC = "still advertises its start-up metric"
_UPDATE_DELAY = "delays its first updates"
_FROZEN = "has frozen an address that moved between VTEPs too often"
# These timers have a configured length and end by themselves, so the lab's deadline counts from their end.
_HOLD_DOWNS = (_GRACEFUL_RESTART, _LONG_LIVED, _DAMPENED, _START_UP_METRIC, _UPDATE_DELAY, _FROZEN)
_PENDING_TIMERS = {
    "has queued work": "work_queue_run rib_sweep_route interface_up bgp_clearing_batch_end_event",
    "has updates to write": "bgp_generate_updgrp_packets",
    "waits for the end of its config": (
        "bgp_config_finish bgp_config_end_timeout ospf_config_finish ospf6_config_finish isis_config_end_timeout"
    ),
    "holds back updates": (
        "subgroup_coalesce_timer bgp_announce_route_timer_expired bgp_routeadv_timer bgp_delayopen_timer"
    ),
    _UPDATE_DELAY: "bgp_update_delay_timer bgp_establish_wait_timer bgp_advertisement_delay_timer",
    "has a policy change to apply": (
        "bgp_route_map_update_timer ospf_distribute_list_update_timer ospf6_asbr_routemap_update_timer"
    ),
    _GRACEFUL_RESTART: (
        "bgp_graceful_restart_timer_expire bgp_graceful_deferral_timer_expire bgp_route_select_timer_expire "
        "zebra_gr_route_stale_delete_timer_expiry zebra_gr_delete_stale_route_table_afi ospf_gr_grace_period_expired "
        "ospf_handle_grace_timer_expiry ospf6_gr_grace_period_expired ospf6_handle_grace_timer_expiry"
    ),
    _START_UP_METRIC: ("bgp_maxmed_onstartup_timer ospf_stub_router_timer set_overload_on_start_timer"),
    "will retry a neighbour that sent too many prefixes": "bgp_maximum_prefix_restart_timer",
    "has routes to compute": (
        "ospf_spf_calculate_schedule_worker ospf_ase_calculate_timer ospf_abr_task_timer ospf_asbr_redist_update_timer "
        "ospf_asbr_nssa_redist_update_timer ospf_asbr_external_aggr_process ospf6_spf_calculation_thread "
        "ospf6_ase_calculate_timer ospf6_abr_task_timer ospf6_asbr_summary_process isis_run_spf_cb isis_run_dr "
        "isis_area_verify_routes_cb"
    ),
    "has EVPN routes to import": "bgp_zebra_process_remote_routes_for_l2vni bgp_zebra_process_remote_routes_for_l3vrf",
    "has yet to elect a designated forwarder": "zebra_evpn_es_df_delay_exp_cb",
    _FROZEN: "zebra_evpn_dad_ip_auto_recovery_exp zebra_evpn_dad_mac_auto_recovery_exp",
    "has link states to flood": "ospf6_lsupdate_send_neighbor",
}
_TIMER_WORK = {function: meaning for meaning, functions in _PENDING_TIMERS.items() for function in functions.split()}

# These run on after the last stale path has been replaced, and then have nothing to remove.
_STALE_PATH_TIMERS = {
    "bgp_graceful_stale_timer_expire": _GRACEFUL_RESTART,
    "bgp_refresh_stalepath_timer_expire": "waits for the end of a route refresh",
    "bgp_llgr_stale_timer_expire": _LONG_LIVED,
}
_WARM_START = "bgp_maxmed_onstartup_timer"
_LONGEST_SKIP_S = 5  # That of the bundled policy. In a longer time, other timers would have moved on noticeably.
_REUSE_TIMER = "bgp_reuse_timer"
# Routes can be held for days. Beyond this and the lab's deadline, that is reported and not waited for.
_LONGEST_HOLD_S = 600

# isisd has one timer for a changed LSP and for its periodic refresh. The first is due within an interval.
_LSP_TIMERS = ("lsp_refresh", "lsp_l1_refresh_pseudo", "lsp_l2_refresh_pseudo")
_LSP_GENERATION = re.compile(r"lsp-gen-interval (?:level-\d )?(\d+)")
_DEFAULT_LSP_GENERATION_S = 30

# With multihoming, these keep a host that only the other leaf had heard, for 18 minutes by default. Like the ageing
# of a MAC address, that is waited for only when its end is near.
_HOST_HOLD_TIMERS = ("zebra_evpn_mac_hold_exp_cb", "zebra_evpn_neigh_hold_exp_cb")
_HOST_HOLD_S = 30

_SHORTEST_PERIOD_S = 5


def pending_timers(poll: Poll, node: str) -> Iterator[str]:
    for daemon in _TIMED_DAEMONS:
        if daemon not in poll.alive(node):
            continue
        for meaning, left_s in _seconds_left(poll, node, daemon).items():
            description = f"{daemon} {meaning}" + (f", for another {left_s:.0f} s" if left_s >= 2 else "")
            if (
                meaning in _HOLD_DOWNS
                and meaning != _GRACEFUL_RESTART
                and left_s > max(_LONGEST_HOLD_S, poll.deadline_s)
            ):
                poll.beyond_deadline[node, meaning] = Activity(node, description)
                continue
            if meaning in _HOLD_DOWNS:
                poll.detecting[node, f"{daemon} {meaning}"] = left_s
            yield description


def _seconds_left(poll: Poll, node: str, daemon: str) -> dict[str, float]:
    """For each kind of pending work, the seconds until its last timer runs out."""
    timers = poll.routers[node].timers(daemon, _HARMLESS)
    pending = {}
    for timer in sorted(timers, key=lambda timer: timer.seconds_left):
        if timer.function != _REUSE_TIMER and (meaning := _meaning(poll, node, timer)):
            pending[meaning] = timer.seconds_left
    # It ticks for as long as dampening is on, so the routes tell what it will do.
    if any(timer.function == _REUSE_TIMER for timer in timers) and (
        waits := suppressed_for_s(poll.routers[node], poll.instances(node))
    ):
        pending[_DAMPENED] = max(waits)
    return pending


def _meaning(poll: Poll, node: str, timer: Timer) -> str | None:
    """Describe the work that a timer stands for, or return None if it can change no route now."""
    if timer.function == _WARM_START and poll.skips_warm_starts and timer.seconds_left <= _LONGEST_SKIP_S:
        poll.warm_starts[node] = time.monotonic() + timer.seconds_left
        return None
    if timer.function in _STALE_PATH_TIMERS:
        return _STALE_PATH_TIMERS[timer.function] if poll.has_stale_paths(node) else None
    if timer.function in _LSP_TIMERS:
        intervals = _LSP_GENERATION.findall(poll.routers[node].running_config("isisd"))
        longest = max([_DEFAULT_LSP_GENERATION_S, *map(int, intervals)])
        return "has an LSP to generate" if timer.seconds_left <= longest else None
    if timer.function == "zebra_route_map_update_timer":
        # zebra hears of every route-map, and mostly uses none. From FRR 10 on, mgmtd holds its config.
        configs = (poll.routers[node].running_config(each) for each in ("zebra", "mgmtd") if each in poll.alive(node))
        return "has a policy change to apply" if any(map(_ZEBRA_POLICY.search, configs)) else None
    if timer.function in _HOST_HOLD_TIMERS:
        return "still holds a host of an Ethernet segment" if timer.seconds_left <= _HOST_HOLD_S else None
    if timer.function == "zclient_connect":
        return "has yet to reach zebra" if "zebra" in poll.alive(node) else None
    if timer.function == "update_group_refresh_default_originate_route_map":
        # FRR 8 starts it after every change, even where no default route has a condition.
        settings = (each for *_, entry in poll.every_neighbor(node) for each in families(entry).values())
        return "has a conditional default route to review" if any("defaultRouteMap" in s for s in settings) else None
    return _TIMER_WORK.get(timer.function, f"has the timer `{timer.function}` running")


@dataclass
class _Wait:
    inputs: object
    scan_due: float | None
    """When the last of the first scans after these inputs is due, or None once it has run."""


class Scanners:
    """Waits for bgpd's conditional-advertisement scanner, unless a scan would change nothing.

    A scan evaluates the condition, and then sends or withdraws what the advertise-map selects. After a withdrawal,
    bgpd keeps those routes back by itself. After an advertisement, bgpd's ordinary outbound policy takes over again
    for any route that changes, until the next scan.
    """

    def __init__(self) -> None:
        self._waits: dict[str, _Wait] = {}

    def pending(self, poll: Poll) -> Iterator[Activity]:
        for node in poll.running("bgpd"):
            inputs = list(_inputs(poll, node))
            if not inputs:
                self._waits.pop(node, None)
                continue
            scans = _next_scans(poll.routers[node])  # Each VRF has its own.
            due = min(scans, default=None)
            wait = self._waits.get(node)
            if wait is None or wait.inputs != inputs:
                wait = self._waits[node] = _Wait(inputs, max(scans, default=None))
            if wait.scan_due is None or due is None or due > wait.scan_due + _SHORTEST_PERIOD_S / 2:
                wait.scan_due = None
            else:
                yield Activity(node, "the conditional advertisement scanner has yet to run")


def _next_scans(daemons: Daemons) -> list[float]:
    asked = time.monotonic()
    timers = daemons.timers("bgpd")
    if time.monotonic() - asked > _SHORTEST_PERIOD_S / 4:
        raise NoAnswer(daemons.name, "bgpd answers too slowly to tell when it scans")
    return [asked + left for function, left in timers if function == "bgp_conditional_adv_timer"]


def _inputs(poll: Poll, node: str) -> Iterator[object]:
    """Everything that a scan depends on, for each neighbour and family where a scan could change something."""
    matching = cache(partial(_matching_paths, poll.routers[node]))
    for vrf, name, entry in poll.every_neighbor(node):
        for version, settings in families(entry).items():
            if entry["bgpState"] != "Established" or not (maps := settings.get("advertiseMap")):
                continue
            condition_met = bool(matching(vrf, version, maps["conditionMap"])) == (maps["condition"] == "EXIST")
            if condition_met or maps["advertiseStatus"] != "Withdraw":
                paths = matching(vrf, version, maps["advertiseMap"])
                in_use = [path for path in paths if path.get("bestpath") or path.get("multipath")]
                resends = entry["connectionsEstablished"], entry["messageStats"]["routeRefreshRecv"]
                yield (
                    neighbor_name(vrf, name),
                    version,
                    condition_met,
                    in_use,
                    resends,
                    poll.routers[node].process("bgpd"),
                    poll.bgp_config(node),
                )


def _matching_paths(daemons: Daemons, vrf: str, version: int, route_map: str) -> list[Json]:
    table = daemons.json("bgpd", show_bgp(vrf, f"ipv{version} unicast route-map {route_map}"))
    return [path for paths in table.get("routes", {}).values() for path in paths]
