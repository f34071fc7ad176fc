"""The unified BGP and policy tables, as the FRR config that SONiC's frrcfgd makes of them.

Most fields are one line each, and are written here as patterns. `$field` is a field's value, and a list gives a line
for each of its values. `*field` is a whole list. Words in brackets are there only if their field is: for `?field`, only
if it is true. A pattern that does not hold its own field's value is for a field that is true or false.
"""

import re
from collections.abc import Iterator

from ..frr import upstream
from ..switch import Line, Switch
from .accounting import note
from .tables import Item

_FAMILIES = {"ipv4_unicast": "ipv4 unicast", "ipv6_unicast": "ipv6 unicast", "l2vpn_evpn": "l2vpn evpn"}

_GLOBALS = {
    "router_id": "bgp router-id $router_id",
    "ebgp_requires_policy": "bgp ebgp-requires-policy",
    "default_ipv4_unicast": "bgp default ipv4-unicast",
    "network_import_check": "bgp network import-check",
    "load_balance_mp_relax": "bgp bestpath as-path multipath-relax [as-set ?as_path_mp_as_set]",
    "always_compare_med": "bgp always-compare-med",
    "external_compare_router_id": "bgp bestpath compare-routerid",
    "ignore_as_path_length": "bgp bestpath as-path ignore",
    "compare_confed_as_path": "bgp bestpath as-path confed",
    "med_confed": "bgp bestpath med confed",
    "med_missing_as_worst": "bgp bestpath med missing-as-worst",
    "deterministic_med": "bgp deterministic-med",
    "graceful_restart_enable": "bgp graceful-restart",
    "gr_restart_time": "bgp graceful-restart restart-time $gr_restart_time",
    "gr_stale_routes_time": "bgp graceful-restart stalepath-time $gr_stale_routes_time",
    "gr_preserve_fw_state": "bgp graceful-restart preserve-fw-state",
    "graceful_shutdown": "bgp graceful-shutdown",
    "log_nbr_state_changes": "bgp log-neighbor-changes",
    "rr_cluster_id": "bgp cluster-id $rr_cluster_id",
    "rr_allow_out_policy": "bgp route-reflector allow-outbound-policy",
    "rr_clnt_to_clnt_reflection": "bgp client-to-client reflection",
    "disable_ebgp_connected_rt_check": "bgp disable-ebgp-connected-route-check",
    "fast_external_failover": "bgp fast-external-failover",
    "max_dynamic_neighbors": "bgp listen limit $max_dynamic_neighbors",
    "default_local_preference": "bgp default local-preference $default_local_preference",
    "default_shutdown": "bgp default shutdown",
    "max_med_time": "bgp max-med on-startup $max_med_time [$max_med_val]",
    "max_med_admin": "bgp max-med administrative [$max_med_admin_val]",
    "max_delay": "update-delay $max_delay [$establish_wait]",
    "confed_id": "bgp confederation identifier $confed_id",
    "confed_peers": "bgp confederation peers *confed_peers",
    "keepalive": "timers bgp $keepalive $holdtime",
}
# FRR has these on until it is told otherwise.
_ON_BY_DEFAULT = {
    "ebgp_requires_policy",
    "network_import_check",
    "rr_clnt_to_clnt_reflection",
    "fast_external_failover",
}
_TARGETS = {
    "route-distinguisher": "rd $route-distinguisher",
    "import-rts": "route-target import $import-rts",
    "export-rts": "route-target export $export-rts",
    "advertise-default-gw": "advertise-default-gw",
    "advertise-svi-ip": "advertise-svi-ip",
}
_GLOBALS_AF = {
    "max_ebgp_paths": "maximum-paths $max_ebgp_paths",
    "max_ibgp_paths": "maximum-paths ibgp $max_ibgp_paths [equal-cluster-length ?ibgp_equal_cluster_length]",
    "ebgp_route_distance": "distance bgp $ebgp_route_distance $ibgp_route_distance $local_route_distance",
    "route_download_filter": "table-map $route_download_filter",
    "route_flap_dampen": "bgp dampening [$route_flap_dampen_half_life] [$route_flap_dampen_reuse_threshold]"
    " [$route_flap_dampen_suppress_threshold] [$route_flap_dampen_max_suppress]",
    "import_vrf_route_map": "import vrf route-map $import_vrf_route_map",
    "import_vrf": "import vrf $import_vrf",
    "redistribute_connected": "redistribute connected",
    "redistribute_static_rmap": "redistribute static route-map $redistribute_static_rmap",
    "advertise-all-vni": "advertise-all-vni",
    "advertise-ipv4-unicast": "advertise ipv4 unicast",
    "advertise-ipv6-unicast": "advertise ipv6 unicast",
    "default-originate-ipv4": "default-originate ipv4",
    "default-originate-ipv6": "default-originate ipv6",
    "autort": "autort $autort",
    "flooding": "flooding $flooding",
} | _TARGETS
_PEER = {
    "name": "description *name",
    "local_asn": "local-as $local_asn [no-prepend ?local_as_no_prepend] [replace-as ?local_as_replace_as]",
    "local_addr": "update-source $local_addr",
    "ebgp_multihop": "ebgp-multihop",
    "ebgp_multihop_ttl": "ebgp-multihop $ebgp_multihop_ttl",
    "keepalive": "timers $keepalive $holdtime",
    "conn_retry": "timers connect $conn_retry",
    "min_adv_interval": "advertisement-interval $min_adv_interval",
    "passive_mode": "passive",
    "capability_ext_nexthop": "capability extended-nexthop",
    "capability_dynamic": "capability dynamic",
    "disable_ebgp_connected_route_check": "disable-connected-check",
    "enforce_first_as": "enforce-first-as",
    "enforce_multihop": "enforce-multihop",
    "solo_peer": "solo",
    "ttl_security_hops": "ttl-security hops $ttl_security_hops",
    "bfd": "bfd",
    "bfd_check_ctrl_plane_failure": "bfd check-control-plane-failure",
    "dont_negotiate_capability": "dont-capability-negotiate",
    "override_capability": "override-capability",
    "strict_capability_match": "strict-capability-match",
    "peer_port": "port $peer_port",
}
_PEER_AF = {
    "admin_status": "activate",
    "allow_as_in": "allowas-in [origin ?allow_as_origin] [$allow_as_count]",
    "send_default_route": "default-originate [route-map $default_rmap]",
    "max_prefix_limit": "maximum-prefix $max_prefix_limit [$max_prefix_warning_threshold]"
    " [restart $max_prefix_restart_interval] [warning-only ?max_prefix_warning_only]",
    "route_map_in": "route-map $route_map_in in",
    "route_map_out": "route-map $route_map_out out",
    "prefix_list_in": "prefix-list $prefix_list_in in",
    "prefix_list_out": "prefix-list $prefix_list_out out",
    "filter_list_in": "filter-list $filter_list_in in",
    "filter_list_out": "filter-list $filter_list_out out",
    "unsuppress_map_name": "unsuppress-map $unsuppress_map_name",
    "soft_reconfiguration_in": "soft-reconfiguration inbound",
    "rrclient": "route-reflector-client",
    "route_server_client": "route-server-client",
    "weight": "weight $weight",
    "as_override": "as-override",
    "nhself": "next-hop-self",
    "nexthop_self_force": "next-hop-self force",
    "remove_private_as_enabled": "remove-private-AS [all ?remove_private_as_all] [replace-AS ?replace_private_as]",
    "cap_orf": "capability orf prefix-list $cap_orf",
}
_UNCHANGED = {"unchanged_as_path": "as-path", "unchanged_med": "med", "unchanged_nexthop": "next-hop"}
_ADD_PATHS = {"tx_all_paths": "addpath-tx-all-paths", "tx_best_path_per_as": "addpath-tx-bestpath-per-AS"}
# For each value of `send_community`, the kinds that are not sent.
_UNSENT = {"all": (), "both": ("large",), "standard": ("extended", "large"), "extended": ("standard", "large")}
_UNSENT |= {"large": ("standard", "extended"), "none": ("all",)}
_ROUTE_MAP = {
    "match_interface": "match interface $match_interface",
    "match_neighbor": "match peer $match_neighbor",
    "match_tag": "match tag $match_tag",
    "match_protocol": "match source-protocol $match_protocol",
    "match_med": "match metric $match_med",
    "match_origin": "match origin $match_origin",
    "match_local_pref": "match local-preference $match_local_pref",
    "match_community": "match community $match_community",
    "match_ext_community": "match extcommunity $match_ext_community",
    "match_as_path": "match as-path $match_as_path",
    "match_src_vrf": "match source-vrf $match_src_vrf",
    "call_route_map": "call $call_route_map",
    "set_on_match_next": "on-match next",
    "set_origin": "set origin $set_origin",
    "set_local_pref": "set local-preference $set_local_pref",
    "set_local_preference": "set local-preference $set_local_preference",
    "set_next_hop": "set ip next-hop $set_next_hop",
    "set_ipv6_next_hop_global": "set ipv6 next-hop global $set_ipv6_next_hop_global",
    "set_ipv6_next_hop_prefer_global": "set ipv6 next-hop prefer-global",
    "set_asn_list": "set as-path prepend *set_asn_list",
    "set_community_inline": "set community *set_community_inline",
    "set_tag": "set tag $set_tag",
}
_METRIC_SIGNS = {"metric_set_value": "", "metric_add_value": "+", "metric_subtract_value": "-"}
_KEYWORDS = {"match_origin", "set_origin", "match_protocol", "autort", "flooding", "cap_orf", "peer_type"}
_PLACE = re.compile(r"\[([^\]$?]*)([$?])([\w-]+)\]|([$*])([\w-]+)")


def line(text: str, item: Item) -> Line:
    command = " ".join(text.split())
    return Line(text[: len(text) - len(text.lstrip())] + upstream(command), item.origin)


def _lines(entry: Item, patterns: dict[str, str], start: str) -> Iterator[Line]:
    for key, pattern in patterns.items():
        item = entry / key
        if not item.text:
            continue
        if f"${key}" in pattern.split():
            yield from (line(start + _filled(pattern, entry, each), item) for each in item.values)
        elif f"*{key}" in pattern.split() or item.flag():
            yield line(start + _filled(pattern, entry, item), item)
        elif key in _ON_BY_DEFAULT or key == "admin_status":
            yield line(re.sub(r"^ *", r"\g<0>no ", start + pattern), item)
        else:
            _filled(pattern, entry, item)  # Its options are accounted for with it.


def _filled(pattern: str, entry: Item, own: Item) -> str:
    def fill(place: re.Match[str]) -> str:
        words, sign, key = place[1] or "", place[2] or place[4], place[3] or place[5]
        item = own if key == own.key else entry / key
        if sign == "?":
            return words if item.flag() else ""
        if not item.text and not place[2]:
            raise own.error(f"this needs `{key}` too")
        if sign == "*":
            return " ".join(each.text for each in item.values)
        return f"{words} {item.word.lower() if key in _KEYWORDS else item.word}" if item.text else ""

    return _PLACE.sub(fill, pattern)


def policy_lines(root: Item, switch: Switch) -> Iterator[Line]:
    for entry in root / "PREFIX_SET":
        (entry / "mode").choice("ipv4", "ipv6")
    yield from (each for entry in root / "PREFIX" for each in _prefix(root, entry, switch))
    for entry in root / "AS_PATH_SET":
        start = f"bgp as-path access-list {entry.holding(entry.key).word} {(entry / 'action').choice('permit', 'deny')}"
        yield from (line(f"{start} {each.text}", each) for each in (entry / "as_path_set_member").values)
    for table, kind in (("COMMUNITY_SET", "community"), ("EXTENDED_COMMUNITY_SET", "extcommunity")):
        for entry in root / table:
            style, members = (entry / "set_type").choice("standard", "expanded"), entry / "community_member"
            action = (entry / "action").choice("permit", "deny")
            words = [_community(each.text) for each in members.values]
            if (entry / "match_action").choice("any", "all") == "all":
                words = [" ".join(words)]
            start = f"bgp {kind}-list {style} {entry.holding(entry.key).word} {action}"
            yield from (line(f"{start} {each}", members) for each in words)
    for entry in root / "ROUTE_MAP":
        yield from _route_map(root, entry)


def _community(text: str) -> str:
    return text.replace("route-target:", "rt ").replace("route-origin:", "soo ")


def _prefix(root: Item, entry: Item, switch: Switch) -> Iterator[Line]:
    name, *sequence, prefix, lengths = entry.parts(3, 4)
    network, action = prefix.prefix.network, (entry / "action").choice("permit", "deny")
    members = root / "PREFIX_SET" / name.text
    if not members or (members / "mode").choice("ipv4", "ipv6") != f"ipv{network.version}":
        note(switch, entry, f"PREFIX_SET has no IPv{network.version} set {name.text}, so SONiC ignores this")
        return
    span = ""
    if lengths.text.lower() != "exact":
        low, _, high = lengths.text.partition("..")
        shortest, longest = (lengths.holding(each).number(0, network.max_prefixlen) for each in (low, high))
        span = f"ge {shortest} le {longest}" if shortest > network.prefixlen else f"le {longest}"
    number = f"seq {sequence[0].number(1, 2**32 - 1)}" if sequence else ""
    yield line(f"{_ip(network.version == 6)} prefix-list {name.word} {number} {action} {network} {span}", entry)


def _ip(is_ipv6: bool) -> str:
    return "ipv6" if is_ipv6 else "ip"


def _route_map(root: Item, entry: Item) -> Iterator[Line]:
    name, number = entry.parts(2)
    if not (operation := entry / "route_operation"):
        raise entry.error("this needs a `route_operation`")
    yield line(f"route-map {name.word} {operation.choice('permit', 'deny')} {number.number(1, 65535)}", operation)
    for key, what in (
        ("match_prefix_set", "address"),
        ("match_ipv6_prefix_set", "address"),
        ("match_next_hop_set", ""),
    ):
        if (named := entry / key).text:
            is_ipv6 = "ipv6" in (key[6:10], (root / "PREFIX_SET" / named.text / "mode").text.lower())
            yield line(f" match {_ip(is_ipv6)} {what or 'next-hop'} prefix-list {named.word}", named)
    yield from _lines(entry, _ROUTE_MAP, " ")
    if (asn := entry / "set_asn").text:
        times = (entry / "set_repeat_asn").number(0, 255) if entry / "set_repeat_asn" else 1
        yield line(f" set as-path prepend {f'{asn.word} ' * max(times, 1)}", asn)
    for metric in (entry / "set_med", entry / "set_metric"):
        if metric.text:
            sign = _METRIC_SIGNS[(entry / "set_metric_action").choice(*_METRIC_SIGNS)]
            yield line(f" set metric {sign}{metric.word}", metric)
    if (named := entry / "set_community_ref").text:
        members = _members(root / "COMMUNITY_SET", named)
        yield line(f" set community {' '.join(each.word for each in members)}", named)
    named, inline = entry / "set_ext_community_ref", entry / "set_ext_community_inline"
    members = inline.values + (_members(root / "EXTENDED_COMMUNITY_SET", named) if named.text else [])
    pairs = [_community(each.word).partition(" ") for each in members]
    for kind in dict.fromkeys(pair[0] for pair in pairs):
        yield line(f" set extcommunity {kind} {' '.join(p[2] for p in pairs if p[0] == kind)}", inline or named)
    yield line("exit", entry)


def _members(table: Item, named: Item) -> list[Item]:
    if not (members := (table / named.text / "community_member").values):
        raise named.error(f"{table.key} has no such set")
    return members


def bgp_lines(root: Item, switch: Switch, *, requires_policy: bool) -> Iterator[Line]:
    """The entries for a VRF or a neighbour that no table defines stay unread, and so are named."""
    for entry in sorted(root / "BGP_GLOBALS", key=lambda each: each.key != "default"):
        if entry.key == "mgmt":
            entry.skip()
        elif not (asn := entry / "local_asn"):
            raise entry.error("this needs a `local_asn`")
        else:
            vrf = "" if entry.key == "default" else f"vrf {entry.holding(entry.key).name}"
            yield line(f"router bgp {asn.word} {vrf}", asn)
            yield line(" no bgp default ipv4-unicast", entry)
            if not requires_policy:
                yield line(" no bgp ebgp-requires-policy", entry)
            yield from _lines(entry, _GLOBALS, " ")
            yield from _Instance(root, entry.key, switch).lines()
            yield line("exit", entry)


class _Instance:
    """The neighbours and address families of one VRF."""

    def __init__(self, root: Item, vrf: str, switch: Switch) -> None:
        self._root, self._vrf, self._switch = root, vrf, switch

    def _entries(self, table: str, *pattern: str | None) -> Iterator[tuple[Item, list[Item]]]:
        """The VRF's entries whose keys go on as the pattern does, each with the parts that the pattern leaves open."""
        whole = self._root / table
        for entry in whole.ordered():
            vrf, *parts = entry.parts()
            if vrf.text == self._vrf and len(parts) == len(pattern):
                pairs = list(zip(parts, pattern, strict=True))
                if all(wanted in (None, part.text.lower()) for part, wanted in pairs):
                    yield whole / entry.key, [part for part, wanted in pairs if wanted is None]

    def lines(self) -> Iterator[Line]:
        for entry, (name,) in self._entries("BGP_PEER_GROUP", None):
            yield line(f" neighbor {name.word} peer-group", entry)
            yield from self._peer(entry, name.word, "")
        for entry, (name,) in self._entries("BGP_NEIGHBOR", None):
            is_port = not re.search(r":|^[0-9]", name.word)
            yield from self._peer(entry, name.name if is_port else name.address, "interface" if is_port else "")
        for entry, (prefix,) in self._entries("BGP_GLOBALS_LISTEN_PREFIX", None):
            yield line(f" bgp listen range {prefix.prefix.network} peer-group {(entry / 'peer_group').word}", entry)
        for family, words in _FAMILIES.items():
            if lines := [*self._family(family), *self._peers_in(family)]:
                yield Line(f" address-family {words}", lines[0].origin)
                yield from lines
                yield Line(" exit-address-family", lines[0].origin)

    def _peer(self, entry: Item, name: str, interface: str) -> Iterator[Line]:
        start = f" neighbor {name} "
        group, kind, asn = entry / "peer_group_name", entry / "peer_type", entry / "asn"
        remote = next((each for each in (kind, asn) if each.text), None)
        if remote:
            yield line(f"{start}{interface} remote-as {remote.word.lower()}", remote)
        if group.text:
            yield line(f"{start}{'' if remote else interface} peer-group {group.word}", group)
        if not (status := entry / "admin_status").flag(default=True):
            yield line(f"{start}shutdown", status)
        if (password := entry / "auth_password").text:
            why = "SONiC stores this password encrypted, so the session runs without one"
            note(self._switch, password.holding(""), why, harmless=True)
        yield from _lines(entry, _PEER, start)

    def _peers_in(self, family: str) -> Iterator[Line]:
        for table in ("BGP_PEER_GROUP_AF", "BGP_NEIGHBOR_AF"):
            for entry, (name,) in self._entries(table, None, family):
                start = f"  neighbor {name.word} "
                yield from _lines(entry, _PEER_AF, start)
                if unchanged := [key for key in _UNCHANGED if (entry / key).flag()]:
                    words = " ".join(_UNCHANGED[key] for key in unchanged)
                    yield line(f"{start}attribute-unchanged {words}", entry / unchanged[0])
                if (paths := entry / "tx_add_paths").text:
                    yield line(start + _ADD_PATHS[paths.choice(*_ADD_PATHS)], paths)
                sent = entry / "send_community"
                for kind in _UNSENT[sent.choice(*_UNSENT)]:
                    yield line(f"  no neighbor {name.word} send-community {kind}", sent)

    def _family(self, family: str) -> Iterator[Line]:
        is_evpn = family == "l2vpn_evpn"
        for entry, _ in self._entries("BGP_GLOBALS_AF", family):
            lines = _lines(entry, _GLOBALS_AF, "  ")
            # Some releases write their defaults into every family, even where FRR has no such command.
            yield from (each for each in lines if not (is_evpn and "maximum-paths" in each.text))
        for entry, (prefix,) in self._entries("BGP_GLOBALS_AF_NETWORK", family, None):
            options = _filled("[route-map $policy] [backdoor ?backdoor]", entry, entry)
            yield line(f"  network {prefix.prefix.network} {options}", entry)
        for entry, (prefix,) in self._entries("BGP_GLOBALS_AF_AGGREGATE_ADDR", family, None):
            options = _filled("[as-set ?as_set] [summary-only ?summary_only] [route-map $policy]", entry, entry)
            yield line(f"  aggregate-address {prefix.prefix.network} {options}", entry)
        for entry, (source,) in self._entries("ROUTE_REDISTRIBUTE", None, "bgp", family.partition("_")[0]):
            options = _filled("[metric $metric] [route-map $route_map]", entry, entry)
            yield line(f"  redistribute {source.word.replace('ospf3', 'ospf6')} {options}", entry)
        for entry, (inner,) in self._entries("BGP_GLOBALS_ROUTE_ADVERTISE", family, None):
            words = _FAMILIES[inner.choice("ipv4_unicast", "ipv6_unicast")]
            yield line(f"  advertise {words} {_filled('[route-map $route_map]', entry, entry)}", entry)
        for entry, (target,) in self._entries("BGP_GLOBALS_EVPN_RT", family, None):
            yield _route_target(entry, target, "  ")
        for entry, (vni,) in self._entries("BGP_GLOBALS_EVPN_VNI", family, None):
            yield line(f"  vni {vni.number(1, 2**24 - 1)}", entry)
            yield from _lines(entry, _TARGETS, "   ")
            for own, (target,) in self._entries("BGP_GLOBALS_EVPN_VNI_RT", family, vni.text, None):
                yield _route_target(own, target, "   ")
            yield line("  exit-vni", entry)


def _route_target(entry: Item, target: Item, indent: str) -> Line:
    way = (entry / "route-target-type").choice("both", "import", "export")
    return line(f"{indent}route-target {way} {target.word}", entry)
