"""Work that a node has in hand: threads that want to run, timers that will change routes, and queued messages."""

import re
import socket
from collections.abc import Iterator

from ...model.fabric import Port
from ..frr.bgp import families
from ..frr.daemons import Timer
from ..frr.zebra import route_updates
from ..kernel.parsing import Link
from .look import Look

_TIMED_DAEMONS = ("zebra", "bgpd", "ospfd", "ospf6d", "isisd", "staticd")
_CONTROLLER_SOCKET = "run/fabriclab/idle.sock"
_CONTROLLER_TIMEOUT_S = 30
_ZEBRA_POLICY = re.compile(r"^ *ip(v6)? (protocol|nht|import-table) .*route-map", re.MULTILINE)

_GRACEFUL_RESTART = "waits for a graceful restart"
_PENDING_TIMERS = {
    "has queued work": (
        "work_queue_run bgp_generate_updgrp_packets bgp_config_finish bgp_config_end_timeout rib_sweep_route "
        "ospf_config_finish ospf6_config_finish isis_config_end_timeout interface_up bgp_clearing_batch_end_event"
    ),
    "holds back updates": (
        "subgroup_coalesce_timer bgp_announce_route_timer_expired bgp_routeadv_timer bgp_update_delay_timer "
        "bgp_establish_wait_timer bgp_delayopen_timer bgp_advertisement_delay_timer"
    ),
    "has a policy change to apply": (
        "bgp_route_map_update_timer ospf_distribute_list_update_timer ospf6_asbr_routemap_update_timer"
    ),
    _GRACEFUL_RESTART: (
        "bgp_graceful_restart_timer_expire bgp_graceful_deferral_timer_expire bgp_route_select_timer_expire "
        "zebra_gr_route_stale_delete_timer_expiry zebra_gr_delete_stale_route_table_afi ospf_gr_grace_period_expired "
        "ospf_handle_grace_timer_expiry ospf6_gr_grace_period_expired ospf6_handle_grace_timer_expiry"
    ),
    "still advertises its start-up metric": (
        "bgp_maxmed_onstartup_timer ospf_stub_router_timer set_overload_on_start_timer"
    ),
    "will retry a neighbour that sent too many prefixes": "bgp_maximum_prefix_restart_timer",
    "has routes to compute": (
        "ospf_spf_calculate_schedule_worker ospf_ase_calculate_timer ospf_abr_task_timer ospf_asbr_redist_update_timer "
        "ospf_asbr_nssa_redist_update_timer ospf_asbr_external_aggr_process ospf6_spf_calculation_thread "
        "ospf6_ase_calculate_timer ospf6_abr_task_timer ospf6_asbr_summary_process isis_run_spf_cb isis_run_dr "
        "isis_area_verify_routes_cb"
    ),
    "has link states to flood": "ospf6_lsupdate_send_neighbor",
}
_MEANING = {function: meaning for meaning, functions in _PENDING_TIMERS.items() for function in functions.split()}

# isisd has one timer for a changed LSP and for its periodic refresh. The first is due within an interval.
_LSP_TIMERS = ("lsp_refresh", "lsp_l1_refresh_pseudo", "lsp_l2_refresh_pseudo")
_LSP_GENERATION = re.compile(r"lsp-gen-interval (?:level-\d )?(\d+)")
_DEFAULT_LSP_GENERATION_S = 30


def node_activity(look: Look, node: str) -> Iterator[str]:
    yield from _carriers(look, node)
    daemons = look.alive(node)
    if busy := look.routers[node].busy(daemons):
        yield f"{busy} is busy"
    for daemon in _TIMED_DAEMONS:
        if daemon in daemons:
            yield from _timers(look, node, daemon)
    if "zebra" in daemons:
        look.counters[node, "zebra still changes routes"] = route_updates(look.routers[node])
    if "bgpd" in daemons:
        yield from _bgp_messages(look, node)
    if "exabgp" in daemons:
        yield from _controller(look, node)


def _carriers(look: Look, node: str) -> Iterator[str]:
    """The kernel tells FRR about a carrier in its own time."""
    for port in look.intent.fabric.ports_of[node]:
        near, far = _link(look, port), _link(look, look.cabling.peer_of[port])
        if near and far and not near.running == near.carrier == (near.up and far.up):
            yield f"the carrier of {port.interface} is changing"


def _link(look: Look, port: Port) -> Link | None:
    return look.watch.mirror(port.node).link_named(port.interface)


def _timers(look: Look, node: str, daemon: str) -> Iterator[str]:
    last_due = sorted(look.routers[node].timers(daemon), key=lambda timer: timer.seconds_left)
    pending = {meaning: timer for timer in last_due if (meaning := _meaning(look, node, timer))}
    if _GRACEFUL_RESTART in pending:
        look.detecting[node, daemon] = pending[_GRACEFUL_RESTART].seconds_left
    for meaning, timer in pending.items():
        yield f"{daemon} {meaning}" + (f", for another {timer.seconds_left:.0f} s" if timer.seconds_left >= 2 else "")


def _meaning(look: Look, node: str, timer: Timer) -> str | None:
    if timer.function in _LSP_TIMERS:
        intervals = _LSP_GENERATION.findall(look.routers[node].running_config("isisd"))
        longest = max([_DEFAULT_LSP_GENERATION_S, *map(int, intervals)])
        return "has an LSP to generate" if timer.seconds_left <= longest else None
    if timer.function == "zebra_route_map_update_timer":
        # zebra hears of every route-map, and mostly uses none. From FRR 10 on, mgmtd holds its config.
        configs = (look.routers[node].running_config(each) for each in ("zebra", "mgmtd") if each in look.alive(node))
        return "has a policy change to apply" if any(map(_ZEBRA_POLICY.search, configs)) else None
    if timer.function == "zclient_connect":
        return "has yet to reach zebra" if "zebra" in look.alive(node) else None
    if timer.function == "update_group_refresh_default_originate_route_map":
        # FRR 8 starts it after every change, even where no default route has a condition.
        settings = (each for entry in look.neighbors(node).values() for each in families(entry).values())
        return "has a conditional default route to review" if any("defaultRouteMap" in s for s in settings) else None
    return _MEANING.get(timer.function)


def _bgp_messages(look: Look, node: str) -> Iterator[str]:
    for name, entry in look.neighbors(node).items():
        stats = entry["messageStats"]
        counts = [stats[f"{kind}{way}"] for kind in ("updates", "routeRefresh") for way in ("Sent", "Recv")]
        look.counters[node, f"BGP updates still pass to or from {name}"] = counts, entry["connectionsEstablished"]
        unsent = any(settings.get("packetQueueLength") for settings in families(entry).values())
        # A router with many neighbours always has some keepalive queued. If it is an update, a counter will move.
        if entry["bgpState"] == "Clearing" or stats["depthInq"] > 1 or stats["depthOutq"] > 1 or unsent:
            yield f"bgpd has messages queued for {name}"


def _controller(look: Look, node: str) -> Iterator[str]:
    """An aggregation controller answers with what it still has to do, or with an empty line."""
    with socket.socket(socket.AF_UNIX) as controller:
        controller.settimeout(_CONTROLLER_TIMEOUT_S)
        try:
            controller.connect(str(look.nodes[node].root / _CONTROLLER_SOCKET))
            with controller.makefile() as answer:
                line = answer.readline()
        except FileNotFoundError:
            return
        except OSError:
            line = ""
    if line != "\n":
        yield line.strip() or "the aggregation controller does not answer"
