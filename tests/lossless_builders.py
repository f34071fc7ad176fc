"""A sound lossless fabric in either dialect: two leaves under two spines. A test plants a mistake, and then loads it.

Port N of a leaf leads to spine N, and port N of a spine to leaf N. Ports 3 and 4 of a leaf lead to its servers.
"""

import json
from dataclasses import replace

from fabriclab.checks.lossless import check
from fabriclab.inputs.document import read_yaml
from fabriclab.inputs.validation import validate
from fabriclab.labfile.load import load_lab
from fabriclab.labfile.lossless import LosslessSection, read_lossless
from tests.builders import TIERS, Net
from tests.labfile.labs import write
from tests.nvue_builders import as_commands
from tests.sonic_builders import ports, routed

SWITCHES = ("leaf1", "leaf2", "spine1", "spine2")
HEAD = "version: 1\nname: lab\nconfigs: configs\ncabling: cables.csv\n"
LONG_HAUL = 'links: {"leaf1 spine1": {length_m: 80000}}\n'
ROCE = "qos roce enable on"
_BGP = "vrf default router bgp"


def _asn(name):
    return 65100 if "spine" in name else 65000 + int(name[-1])


def _uplinks(name):
    """For each port between switches: its number, its address, the far address, and the far switch."""
    own, is_leaf = int(name[-1]), "leaf" in name
    for far in (1, 2):
        subnet = f"10.0.{own}{far}" if is_leaf else f"10.0.{far}{own}"
        yield far, f"{subnet}.{int(is_leaf)}", f"{subnet}.{int(not is_leaf)}", f"{'spine' if is_leaf else 'leaf'}{far}"


def cumulus(name, *settings, roce=ROCE):
    lines = [f"router bgp autonomous-system {_asn(name)}", f"router bgp router-id 10.255.0.{SWITCHES.index(name) + 1}"]
    for number, near, far, peer in _uplinks(name):
        lines += [f"interface swp{number} ip address {near}/31", f"{_BGP} neighbor {far} remote-as {_asn(peer)}"]
    lines += ["interface swp1-2 link speed 100G", "interface swp1-2 link mtu 9100"]
    if "leaf" in name:
        lines += ["interface swp3-4 bridge domain br_default access 10", "bridge domain br_default vlan 10"]
        lines += [f"interface vlan10 ip address 10.1.{name[-1]}.1/24", "interface vlan10 vlan 10"]
        lines += [f"{_BGP} address-family ipv4-unicast network 10.1.{name[-1]}.0/24"]
    return "\n".join((*lines, roce, *settings))


def sonic(name, dscp=26, old=False, dynamic=False):
    """With `dscp=3`, the maps are as SONiC's templates write them. `old` has references of the form [TABLE|name]."""

    def reference(table, entry):
        return f"[{table}|{entry}]" if old else entry

    numbers = (1, 2, 3, 4) if "leaf" in name else (1, 2)
    names, same = [f"Ethernet{number}" for number in numbers], {str(n): str(n) for n in range(8)}
    model = "dynamic" if dynamic else "traditional"
    maps = {"dscp_to_tc_map": "DSCP_TO_TC_MAP", "tc_to_queue_map": "TC_TO_QUEUE_MAP"}
    maps |= {"tc_to_pg_map": "TC_TO_PRIORITY_GROUP_MAP", "pfc_to_queue_map": "MAP_PFC_PRIORITY_TO_QUEUE"}
    pool = reference("BUFFER_POOL", "ingress_lossless_pool")
    tables = {
        "DEVICE_METADATA": {"localhost": {"hostname": name, "bgp_asn": str(_asn(name)), "buffer_model": model}},
        "LOOPBACK_INTERFACE": routed(Loopback0=f"10.255.0.{SWITCHES.index(name) + 1}/32"),
        "PORT": ports(*numbers),
        "INTERFACE": routed(**{f"Ethernet{number}": f"{near}/31" for number, near, _, _ in _uplinks(name)}),
        "BGP_NEIGHBOR": {far: {"asn": str(_asn(peer)), "local_addr": near} for _, near, far, peer in _uplinks(name)},
        "DSCP_TO_TC_MAP": {"AZURE": {str(n): "1" for n in range(64)} | {str(dscp): "3", "48": "6"}},
        "TC_TO_QUEUE_MAP": {"AZURE": dict(same)},
        "TC_TO_PRIORITY_GROUP_MAP": {"AZURE": dict.fromkeys(same, "0") | {"3": "3", "4": "4"}},
        "MAP_PFC_PRIORITY_TO_QUEUE": {"AZURE": dict(same)},
        "PORT_QOS_MAP": {
            each: {key: reference(table, "AZURE") for key, table in maps.items()} | {"pfc_enable": "3"}
            for each in names
        },
        "CABLE_LENGTH": {"AZURE": dict.fromkeys(names, "300m")},
        "BUFFER_POOL": {"ingress_lossless_pool": {"size": "12000000", "type": "ingress", "mode": "dynamic"}},
        "BUFFER_PROFILE": {"lossless": {"pool": pool, "xoff": "165888", "size": "184320", "dynamic_th": "0"}},
        "BUFFER_PG": {
            f"{each}|3-4": {"profile": "NULL" if dynamic else reference("BUFFER_PROFILE", "lossless")} for each in names
        },
        "WRED_PROFILE": {
            "marks": {"ecn": "ecn_all", "green_min_threshold": "250000", "green_max_threshold": "9000000"}
        },
        "SCHEDULER": {"even": {"type": "DWRR", "weight": "14"}, "first": {"type": "STRICT"}},
        "QUEUE": {f"{each}|{n}": {"scheduler": reference("SCHEDULER", "even")} for each in names for n in range(7)},
    }
    for each in names:
        tables["QUEUE"][f"{each}|3"]["wred_profile"] = reference("WRED_PROFILE", "marks")
    if "leaf" in name:
        tables["VLAN"] = {"Vlan10": {"vlanid": "10"}}
        tables["VLAN_MEMBER"] = {f"Vlan10|Ethernet{number}": {"tagging_mode": "untagged"} for number in (3, 4)}
        tables["VLAN_INTERFACE"] = routed(Vlan10=f"10.1.{name[-1]}.1/24")
    return tables


def edited(tables, *changes):
    """Each change is `TABLE entry field=value`, or a path without a value, which is deleted."""
    for change in changes:
        path, has_value, value = change.partition("=")
        *keys, last = path.split()
        place = tables
        for key in keys:
            place = place.setdefault(key, {})
        place.update({last: value}) if has_value else place.pop(last)
    return tables


def write_lossless(folder, make, lab="", form=as_commands, **own):
    """`make` gives the config of each switch that is not among the keywords."""
    configs = {name: own.get(name) or make(name) for name in SWITCHES}
    files = {"lab.yml": HEAD + lab}
    for name, config in configs.items():
        if isinstance(config, dict):
            files[f"configs/{name}/config_db.json"] = json.dumps(config, indent=1)
        else:
            files[f"configs/{name}.{'sh' if form is as_commands else 'yaml'}"] = form(config)

    def port(name, number):
        return f"{name}:{'Ethernet' if isinstance(configs[name], dict) else 'swp'}{number}"

    cables = (f"{port(f'leaf{a}', b)},{port(f'spine{b}', a)}\n" for a in (1, 2) for b in (1, 2))
    write(folder, files | {"cables.csv": "from,to\n" + "".join(cables)})
    return str(folder / "lab.yml")


def routed_net(reference):
    """The lab's switches with a rack on each leaf, routed over the shortest paths."""
    intent = load_lab(reference).intent
    links = (each for each in intent.fabric.links if all(port.node in SWITCHES for port in each.ports))
    net = Net(*links, tiers=TIERS, lossless=intent.lossless)
    for own in net.interfaces.values():
        own.update({name: replace(each, mtu=9100) for name, each in own.items()})
    return net.rack("leaf1", "10.1.1.0/24").rack("leaf2", "10.1.2.0/24").converge()


def declare(net, text="{}"):
    place = read_yaml(f"lossless: {text}", "lab.yml") / "lossless"
    net.intent_fields["lossless"] = read_lossless(net.fabric, {}, validate(LosslessSection, place), place)
    return net


def verdict(net):
    return check(net.context())


def grave(net):
    return [each for each in verdict(net).findings if each.severity != "warning"]
