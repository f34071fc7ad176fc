"""The FRR config of an NVUE switch: its interfaces, VRFs, static routes, BFD and OSPF, around BGP and its policies."""

from collections.abc import Iterator

from ..cumulus import MANAGEMENT_VRF
from ..switch import Line, Switch
from .accounting import credential
from .bgp import bfd_lines, bgp_lines
from .devices import segment_mac
from .policy import policy_lines
from .settings import Setting
from .tables import Table, block, first, line, translated, with_options, word

_OSPF_INTERFACE: Table = {
    "area": "area {}",
    "network-type": "network {}",
    "cost": "cost {}",
    "priority": "priority {}",
    "mtu-ignore": "mtu-ignore",
    "passive": "passive",
    "timers hello-interval": "hello-interval {}",
    "timers retransmit-interval": "retransmit-interval {}",
    "timers transmit-delay": "transmit-delay {}",
}
_OSPF: Table = {
    "reference-bandwidth": "auto-cost reference-bandwidth {}",
    "rfc1583-compatible": "compatible rfc1583",
    "max-metric administrative": "max-metric router-lsa administrative",
    "max-metric on-startup": "max-metric router-lsa on-startup {}",
    "max-metric on-shutdown": "max-metric router-lsa on-shutdown {}",
}
_OSPF_TIMERS = {"lsa min-arrival": "timers lsa min-arrival", "lsa throttle": "timers throttle lsa all"}
_OSPF_TIMERS |= {"refresh": "refresh timer"}
_SPF_TIMERS = {"delay": 0, "holdtime": 50, "max-holdtime": 5000}
_AREA: Table = {
    "type": {
        "normal": "",
        "stub": "stub",
        "totally-stub": "stub no-summary",
        "nssa": "nssa",
        "totally-nssa": "nssa no-summary",
    },
    "default-lsa-cost": "default-cost {}",
    "filter-list in": "filter-list prefix {} in",
    "filter-list out": "filter-list prefix {} out",
}
_EXTERNAL: Table = {"metric": "metric {}", "metric-type": "metric-type {}", "route-map": "route-map {}"}
_DISTANCES: Table = {key: f"{key} {{}}" for key in ("intra-area", "inter-area", "external")}
_BFD_PROFILE: Table = {
    "detect-multiplier": "detect-multiplier {}",
    "min-rx-interval": "receive-interval {}",
    "min-tx-interval": "transmit-interval {}",
    "minimum-ttl": "minimum-ttl {}",
    "passive-mode": "passive-mode",
    "shutdown": "shutdown",
}
_VERSIONS = {"ipv4": "ip", "ipv6": "ipv6"}


def frr_config(root: Setting, switch: Switch) -> Iterator[Line]:
    # FRR must meet the default VRF's BGP first.
    vrfs = sorted((vrf for vrf in root / "vrf" if vrf.word != MANAGEMENT_VRF), key=lambda vrf: vrf.word != "default")
    yield line("frr defaults datacenter", next((each for each in (root / "router", root / "vrf") if each), root))
    yield from policy_lines(root / "router policy")
    if (bfd := root / "router bfd").active():
        profiles = [
            each
            for profile in bfd / "profile"
            for each in block(
                line(f"profile {profile.text}", profile), translated(profile, _BFD_PROFILE), even_empty=True
            )
        ]
        yield from block(line("bfd", bfd), profiles)
    yield from _interfaces(root, switch)
    for vrf in vrfs:
        lines = _vrf(vrf)
        yield from lines if vrf.word == "default" else block(line(f"vrf {vrf.name}", vrf), lines, "exit-vrf")
    yield from bgp_lines(root, vrfs, switch)
    yield from _ospf_instances(root, vrfs, switch)


def _interfaces(root: Setting, switch: Switch) -> Iterator[Line]:
    multihoming = root / "evpn multihoming"
    if is_multihomed := multihoming.active(default=False):
        for key, text in (("mac-holdtime", "mac-holdtime"), ("neighbor-holdtime", "neigh-holdtime")):
            yield line(
                f"evpn mh {text} {word(1080, multihoming / key)}", (multihoming / key).value or multihoming.switch
            )
        # A switch holds its bonds down for 180 seconds after it boots. That would only make each run wait.
        (multihoming / "startup-delay").skip()
        yield line("evpn mh startup-delay 0", multihoming.switch)
    for interface in root / "interface":
        if interface.word not in switch.devices:
            continue
        body = [*_ospf_interface(interface / "router ospf", root, switch)]
        if is_multihomed:
            body += _segment(interface, root)
        else:
            (interface / "evpn multihoming").skip()
        yield from block(line(f"interface {interface.word}", interface), body)


def _segment(interface: Setting, root: Setting) -> Iterator[Line]:
    yield from translated(interface, {"evpn multihoming uplink": "evpn mh uplink"})
    if (segment := interface / "evpn multihoming segment").active():
        if preference := first(segment / "df-preference", root / "evpn multihoming segment df-preference"):
            yield line(f"evpn mh es-df-pref {preference.text}", preference)
        if identifier := first(segment / "identifier", segment / "local-id"):
            yield line(f"evpn mh es-id {identifier.text}", identifier)
        if (mac := segment_mac(interface, root)) and not (segment / "identifier").value:
            yield line(f"evpn mh es-sys-mac {mac.mac}", mac)


def _vrf(vrf: Setting) -> Iterator[Line]:
    if (evpn := vrf / "evpn").active() and (vni := (evpn / "vni").choice):
        only = " prefix-routes-only" if (evpn / "prefix-routes-only").flag else ""
        yield line(f"vni {vni.text}{only}", vni)
    for key, version in _VERSIONS.items():
        tracking = vrf / "router nexthop-tracking" / key
        resolving = {"on": "resolve-via-default", "off": "no resolve-via-default"}
        yield from translated(tracking, {"resolved-via-default": resolving}, f"{version} nht ")
        for route_map in tracking / "route-map":
            for protocol in route_map / "protocol":
                yield line(f"{version} nht {protocol.text} route-map {route_map.text}", protocol)
        rib = vrf / "router rib" / key
        yield from translated(rib, {"fib-filter route-map": "protocol any route-map {}"}, f"{version} ")
        for protocol in [*(rib / "protocol"), *(rib / "fib-filter protocol")]:
            if name := first(protocol / "fib-filter", protocol / "route-map"):
                yield line(f"{version} protocol {protocol.text} route-map {name.text}", name)
    for route in vrf / "router static":
        (route / "address-family").skip()
        yield from _static(route, route, "")
        for distance in route / "distance":
            yield from _static(route, distance, distance.text)


def _static(route: Setting, ways: Setting, distance: str) -> Iterator[Line]:
    tag = first(ways / "tag", route / "tag")
    for via in ways / "via":
        kind = (via / "type").value.word
        words = [kind if kind in ("blackhole", "reject") else via.text, word("", via / "interface")]
        words += ["onlink" if via / "flag onlink" else "", f"tag {tag.text}" if tag else "", distance]
        if other := (via / "vrf").value:
            words.append(f"nexthop-vrf {other.name}")
        version = "ipv6" if ":" in route.word else "ip"
        yield line(f"{version} route {route.prefix} {' '.join(filter(None, words))}", via)


def _ospf_interface(ospf: Setting, root: Setting, switch: Switch) -> Iterator[Line]:
    if not (root / "router ospf").enabled(default=True) or not ospf.enabled():
        ospf.skip()
        return
    yield from translated(ospf, _OSPF_INTERFACE, "ip ospf ")
    multiplier = word(1, ospf / "timers hello-multiplier")
    if dead := (ospf / "timers dead-interval").value:
        interval = f"minimal hello-multiplier {multiplier}" if dead.word == "minimal" else dead.text
        yield line(f"ip ospf dead-interval {interval}", dead)
    if (authentication := ospf / "authentication").active():
        number = word(1, authentication / "message-digest-key")
        yield line("ip ospf authentication message-digest", authentication.switch or authentication)
        if key := credential(switch, authentication / "md5-key"):
            yield line(f"ip ospf message-digest-key {number} md5 {key.text}", key)
    if (ospf / "bfd").active():
        yield from bfd_lines("ip ospf bfd", ospf / "bfd")


def _ospf_instances(root: Setting, vrfs: list[Setting], switch: Switch) -> Iterator[Line]:
    common = root / "router ospf"
    # An interface with OSPF brings the instance of its VRF.
    wanted = {
        switch.devices[each.word].master or "default": each / "router ospf"
        for each in root / "interface"
        if each.word in switch.devices and (each / "router ospf").enabled()
    }
    names = dict.fromkeys([*(vrf.word for vrf in vrfs), "default"])
    for name in names:
        ospf = (root / "vrf").child(name) / "router ospf"
        if common.enabled(default=True) and ospf.enabled(default=bool(ospf) or name in wanted):
            head = line("router ospf" + f" vrf {name}" * (name != "default"), ospf or wanted[name])
            yield from block(head, _ospf(ospf, common), even_empty=True)
        else:
            ospf.skip()
    if not common.enabled(default=True) or not (wanted or any(vrf / "router ospf" for vrf in vrfs)):
        common.skip()


def _ospf(ospf: Setting, common: Setting) -> Iterator[Line]:
    if router_id := first(ospf / "router-id", common / "router-id"):
        yield line(f"ospf router-id {router_id.address}", router_id)
    spf = {key: (ospf / "timers spf" / key, common / "timers spf" / key) for key in _SPF_TIMERS}
    if cited := first(*(each for pair in spf.values() for each in pair)):
        yield line(f"timers throttle spf {' '.join(word(_SPF_TIMERS[key], *spf[key]) for key in spf)}", cited)
    for path, text in _OSPF_TIMERS.items():
        if value := first(ospf / "timers" / path, common / "timers" / path):
            yield line(f"{text} {value.text}", value)
    yield from translated(ospf, _OSPF)
    if any(translated(ospf / "distance", _DISTANCES)):
        yield with_options("distance ospf", ospf / "distance", _DISTANCES)
    for area in ospf / "area":
        yield from (line(f"network {each.prefix} area {area.text}", each) for each in area / "network")
        yield from translated(area, _AREA, f"area {area.text} ")
        for each in area / "range":
            cost = word("", each / "cost")
            option = " not-advertise" if (each / "suppress").flag else cost and f" cost {cost}"
            yield line(f"area {area.text} range {each.prefix}{option}", each)
    for each in ospf / "redistribute":
        if each.active():
            yield with_options(f"redistribute {each.text}", each, _EXTERNAL, each.switch)
    if (default := ospf / "default-originate").active():
        yield with_options("default-information originate", default, {"always": "always", **_EXTERNAL}, default.switch)
