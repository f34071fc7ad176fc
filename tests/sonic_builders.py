"""Small SONiC fabrics, as the tables of each switch. A test edits the tables, and then saves them."""

import json

from fabriclab.importers.switch_configs.sonic import read_sonic
from fabriclab.model.topology import NodeFile

SPINE_AS = 65100


def config_db(tables):
    return NodeFile(json.dumps(tables, indent=4).encode(), "config_db.json")


def translated(tables, frr=None):
    return read_sonic("leaf1", config_db(tables), NodeFile(frr.encode(), "frr.conf") if frr else None)


def ports(*numbers):
    return {f"Ethernet{n}": {"admin_status": "up", "mtu": "9100", "speed": "100000", "lanes": str(n)} for n in numbers}


def routed(**addresses):
    return {key: {} for name, address in addresses.items() for key in (name, f"{name}|{address}")}


def _switch(name, loopback, **metadata):
    return {
        "DEVICE_METADATA": {"localhost": {"hostname": name, **metadata}},
        "VERSIONS": {"DATABASE": {"VERSION": "version_202405_01"}},
        "LOOPBACK_INTERFACE": routed(Loopback0=f"{loopback}/32"),
        "TACPLUS": {"global": {"passkey": "hunter2-tacacs"}},
    }


def _spine(leaves, **metadata):
    return _switch("spine", "10.255.0.100", **metadata) | {
        "PORT": ports(*leaves),
        "INTERFACE": routed(**{f"Ethernet{n}": f"10.0.{n}.0/31" for n in leaves}),
        "DEVICE_NEIGHBOR": {f"Ethernet{n}": {"name": f"leaf{n}", "port": "Ethernet0"} for n in leaves},
    }


def routed_fabric(size):
    """A spine with its own frr.conf, and leaves whose BGP comes from the image's templates. Each leaf has one rack."""
    leaves = range(1, size + 1)
    files = {"spine/config_db.json": _spine(leaves, docker_routing_config_mode="split")}
    lines = ["frr defaults traditional", "agentx", "password hunter2-vty", f"router bgp {SPINE_AS}"]
    lines += [" no bgp ebgp-requires-policy", " network 10.255.0.100/32"]
    lines += [f" neighbor 10.0.{n}.1 remote-as {65000 + n}" for n in leaves]
    files["spine/frr.conf"] = "\n".join(lines) + "\n"
    for n in leaves:
        files[f"leaf{n}/config_db.json"] = _switch(f"leaf{n}", f"10.255.0.{n}", bgp_asn=str(65000 + n)) | {
            "PORT": ports(0, 4),
            "INTERFACE": routed(Ethernet0=f"10.0.{n}.1/31", Ethernet4=f"10.1.{n}.0/31"),
            "BGP_NEIGHBOR": {f"10.0.{n}.0": {"asn": str(SPINE_AS), "name": "spine", "local_addr": f"10.0.{n}.1"}},
            "STATIC_ROUTE": {f"172.16.{n}.0/24": {"nexthop": f"10.1.{n}.1"}},
        }
    return files


def _unified(asn, router_id, peers):
    families = ("ipv4_unicast", "l2vpn_evpn")
    return {
        "BGP_GLOBALS": {"default": {"local_asn": str(asn), "router_id": router_id, "ebgp_requires_policy": "false"}},
        "BGP_GLOBALS_AF_NETWORK": {f"default|ipv4_unicast|{router_id}/32": {}},
        "BGP_NEIGHBOR": {f"default|{peer}": {"asn": str(theirs)} for peer, theirs in peers.items()},
        "BGP_NEIGHBOR_AF": {f"default|{peer}|{each}": {"admin_status": "up"} for peer in peers for each in families},
    }


def evpn_fabric(size):
    """The unified tables. Every leaf has Vlan10, with an anycast gateway in Vrf1, and one VLAN of its own."""
    leaves, framework = range(1, size + 1), {"frr_mgmt_framework_config": "true"}
    peers = {f"10.0.{n}.1": 65000 + n for n in leaves}
    files = {"spine/config_db.json": _spine(leaves, **framework) | _unified(SPINE_AS, "10.255.0.100", peers)}
    for n in leaves:
        loopback, own = f"10.255.0.{n}", f"Vlan{100 + n}"
        leaf = _switch(f"leaf{n}", loopback, **framework) | _unified(65000 + n, loopback, {f"10.0.{n}.0": SPINE_AS})
        leaf["BGP_GLOBALS"]["Vrf1"] = {"local_asn": str(65000 + n), "router_id": loopback}
        files[f"leaf{n}/config_db.json"] = leaf | {
            "PORT": ports(0, 4, 8),
            "INTERFACE": routed(Ethernet0=f"10.0.{n}.1/31"),
            "VRF": {"Vrf1": {"vni": "5000"}},
            "VLAN": {name: {"vlanid": name[4:]} for name in ("Vlan10", own, "Vlan999")},
            "VLAN_MEMBER": {key: {"tagging_mode": "untagged"} for key in ("Vlan10|Ethernet4", f"{own}|Ethernet8")},
            "VLAN_INTERFACE": routed(Vlan10="10.10.0.1/24", **{own: f"10.20.{n}.1/24"})
            | {"Vlan10": {"vrf_name": "Vrf1", "static_anycast_gateway": "true"}}
            | {own: {"vrf_name": "Vrf1"}, "Vlan999": {"vrf_name": "Vrf1"}},
            "SAG": {"GLOBAL": {"gateway_mac": "00:00:5e:00:01:01"}},
            "VXLAN_TUNNEL": {"vtep": {"src_ip": loopback}},
            "VXLAN_EVPN_NVO": {"nvo": {"source_vtep": "vtep"}},
            "VXLAN_TUNNEL_MAP": {
                "vtep|ten": {"vlan": "Vlan10", "vni": "1010"},
                "vtep|routed": {"vlan": "Vlan999", "vni": "5000"},
            },
            "BGP_GLOBALS_AF": {
                "default|l2vpn_evpn": {"advertise-all-vni": "true"},
                "Vrf1|l2vpn_evpn": {"advertise-ipv4-unicast": "true"},
            },
            "ROUTE_REDISTRIBUTE": {"Vrf1|connected|bgp|ipv4": {}},
        }
    return files


def mclag_fabric():
    """Two EVPN leaves are an MCLAG pair with one tunnel address. The third has a routed port channel, and ACLs."""
    files = evpn_fabric(3)
    up = {"admin_status": "up"}
    for n in (1, 2):
        leaf = files[f"leaf{n}/config_db.json"]
        leaf["PORT"] |= ports(12)
        leaf["PORTCHANNEL"] = {"PortChannel1": up, "PortChannel99": up}
        leaf["PORTCHANNEL_MEMBER"] = {"PortChannel1|Ethernet4": {}, "PortChannel99|Ethernet12": {}}
        leaf["VLAN_MEMBER"]["Vlan10|PortChannel1"] = leaf["VLAN_MEMBER"].pop("Vlan10|Ethernet4")
        leaf["VLAN_MEMBER"]["Vlan10|PortChannel99"] = {"tagging_mode": "tagged"}
        ends = {"source_ip": f"10.255.0.{n}", "peer_ip": f"10.255.0.{3 - n}"}
        leaf["MCLAG_DOMAIN"] = {"1": ends | {"peer_link": "PortChannel99"}}
        leaf["MCLAG_INTERFACE"] = {"1|PortChannel1": {"if_type": "PortChannel"}}
        leaf["DEVICE_NEIGHBOR"] = {"Ethernet12": {"name": f"leaf{3 - n}", "port": "Ethernet12"}}
        leaf["LOOPBACK_INTERFACE"] |= routed(Loopback1="10.255.1.1/32")
        leaf["BGP_GLOBALS_AF_NETWORK"]["default|ipv4_unicast|10.255.1.1/32"] = {}
        leaf["VXLAN_TUNNEL"]["vtep"]["src_ip"] = "10.255.1.1"
        # A pair with one tunnel address routes the same subnets.
        for table in ("VLAN", "VLAN_MEMBER", "VLAN_INTERFACE"):
            leaf[table] = {key: entry for key, entry in leaf[table].items() if f"Vlan{100 + n}" not in key}
    leaf, spine = files["leaf3/config_db.json"], files["spine/config_db.json"]
    for switch, port, address in ((leaf, "Ethernet0", "10.0.3.1/31"), (spine, "Ethernet3", "10.0.3.0/31")):
        switch["INTERFACE"] = {key: {} for key in switch["INTERFACE"] if key.partition("|")[0] != port}
        switch |= {"PORTCHANNEL": {"PortChannel3": up}, "PORTCHANNEL_MEMBER": {f"PortChannel3|{port}": {}}}
        switch["VLAN_SUB_INTERFACE"] = {"Po3.7": {"vlan": "7"}, f"Po3.7|{address}": {}}
    leaf["ACL_TABLE"] = {"GUARD": {"type": "L3V4V6", "ports": ["Vlan103", "Po3.7"]}}
    matches = [{"L4_DST_PORT": "23", "TCP_FLAGS": "0x02/0x12"}, {"ICMP_TYPE": "5", "ICMP_CODE": "1"}]
    matches += [{"SRC_IPV6": "2001:db8:bad::/48", "DSCP": "5", "L4_SRC_PORT_RANGE": "1-9"}]
    leaf["ACL_RULE"] = {f"GUARD|{n}": {"PRIORITY": n, "PACKET_ACTION": "DROP", **m} for n, m in enumerate(matches, 1)}
    return files


def dropping(port, **match):
    return {
        "ACL_TABLE": {"GUARD": {"type": "L3", "stage": "ingress", "ports": [port]}},
        "ACL_RULE": {"GUARD|one": {"PRIORITY": "100", "PACKET_ACTION": "DROP", **match}},
    }


def save(folder, files):
    """Write the switches' files and a lab file, and return the lab file."""
    for name, content in files.items():
        path = folder / "configs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=4))
    (folder / "lab.yml").write_text("version: 1\nname: sonic\nconfigs: configs\n")
    return folder / "lab.yml"


def every_unified_field():
    """One switch that uses most of what the unified tables can say. FRR must take each line that is made of it."""
    on = "true"
    route_map = {"route_operation": "permit", "match_prefix_set": "OWN", "match_community": "TAGS", "match_tag": ["7"]}
    route_map |= {"match_as_path": "NEAR", "match_ext_community": "TARGETS", "match_med": "5", "match_origin": "IGP"}
    route_map |= {"match_local_pref": "100", "match_neighbor": ["10.0.1.0"], "match_next_hop_set": "OWN"}
    route_map |= {"set_asn": "65001", "set_repeat_asn": "2", "set_local_pref": "200", "set_origin": "EGP"}
    route_map |= {"set_community_inline": ["1:1", "additive"], "set_ext_community_ref": "TARGETS", "set_tag": "9"}
    route_map |= {"set_metric_action": "METRIC_ADD_VALUE", "set_metric": "10", "call_route_map": "ALL"}
    peer = {"peer_type": "external", "keepalive": "3", "holdtime": "9", "conn_retry": "5", "ebgp_multihop": on}
    peer |= {"local_asn": "64999", "local_as_no_prepend": on, "local_as_replace_as": on, "bfd": on, "name": "the core"}
    peer |= {"capability_ext_nexthop": on, "min_adv_interval": "0", "local_addr": "Loopback0", "enforce_first_as": on}
    family = {"admin_status": on, "allow_as_in": on, "allow_as_count": "2", "send_default_route": on, "nhself": on}
    family |= {"default_rmap": "ALL", "route_map_in": ["IN"], "route_map_out": ["ALL"], "prefix_list_in": "OWN"}
    family |= {"max_prefix_limit": "100", "max_prefix_warning_threshold": "80", "max_prefix_warning_only": on}
    family |= {"remove_private_as_enabled": on, "remove_private_as_all": on, "send_community": "extended"}
    family |= {"unchanged_med": on, "tx_add_paths": "tx_all_paths", "filter_list_out": "NEAR", "weight": "5"}
    instance = {"local_asn": "65001", "load_balance_mp_relax": on, "as_path_mp_as_set": on, "max_med_time": "5"}
    instance |= {"keepalive": "3", "holdtime": "9", "network_import_check": "false", "graceful_restart_enable": on}
    instance |= {"max_dynamic_neighbors": "9", "med_missing_as_worst": on, "fast_external_failover": "false"}
    paths = {"max_ebgp_paths": "514", "max_ibgp_paths": "4", "ibgp_equal_cluster_length": on, "route_flap_dampen": on}
    paths |= {"ebgp_route_distance": "20", "ibgp_route_distance": "200", "local_route_distance": "200"}
    return _switch("unified", "10.255.0.200", frr_mgmt_framework_config=on) | {
        "PORT": ports(0, 4),
        "INTERFACE": {"Ethernet0": {"ipv6_use_link_local_only": "enable"}},
        "PREFIX_SET": {"OWN": {"mode": "IPv4"}, "SIX": {"mode": "IPv6"}},
        "PREFIX": {
            "OWN|10|10.0.0.0/8|24..32": {"action": "permit"},
            "OWN|5|10.9.0.0/16|exact": {"action": "deny"},
            "SIX|2001:db8::/32|32..64": {},
        },
        "AS_PATH_SET": {"NEAR": {"as_path_set_member": ["^65[0-9]+$"]}},
        "COMMUNITY_SET": {"TAGS": {"set_type": "STANDARD", "match_action": "ALL", "community_member": ["1:1", "1:2"]}},
        "EXTENDED_COMMUNITY_SET": {"TARGETS": {"match_action": "ANY", "community_member": ["route-target:1:5"]}},
        "ROUTE_MAP": {"IN|10": route_map, "ALL|10": {"route_operation": "permit"}},
        "BGP_GLOBALS": {"default": instance},
        "BGP_GLOBALS_AF": {"default|ipv4_unicast": paths, "default|l2vpn_evpn": {"advertise-all-vni": on}},
        "BGP_GLOBALS_AF_AGGREGATE_ADDR": {"default|ipv4_unicast|10.8.0.0/16": {"as_set": on, "summary_only": on}},
        "BGP_GLOBALS_EVPN_VNI": {
            "default|l2vpn_evpn|10": {"route-distinguisher": "1:10", "import-rts": ["1:1", "1:2"]}
        },
        "BGP_GLOBALS_EVPN_VNI_RT": {"default|l2vpn_evpn|10|1:3": {"route-target-type": "export"}},
        "BGP_GLOBALS_LISTEN_PREFIX": {"default|10.7.0.0/24": {"peer_group": "CORE"}},
        "ROUTE_REDISTRIBUTE": {"default|static|bgp|ipv6": {"route_map": ["ALL"], "metric": "3"}},
        "BGP_PEER_GROUP": {"default|CORE": peer, "default|LINKS": {"peer_type": "external"}},
        "BGP_PEER_GROUP_AF": {"default|CORE|ipv4_unicast": family},
        "BGP_NEIGHBOR": {
            "default|10.6.0.1": {"peer_group_name": "CORE", "admin_status": "down"},
            "default|Ethernet0": {"peer_group_name": "LINKS"},
        },
        "STATIC_ROUTE": {"2001:db8::/48": {"blackhole": on, "distance": "9", "tag": "4"}},
    }
