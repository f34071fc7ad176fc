"""Shell scripts that give a real node the devices and tables of a built one."""

from itertools import count

from fabriclab.model.fabric import NodeKind, Port
from fabriclab.model.layer2 import FLOOD_MAC, BridgePort
from tests.random_overlays import GATEWAY_MAC


def script(net, node):
    """A line may fail, as a route through a device that is down does. The model is given what the kernel then holds."""
    interfaces, fields = net.interfaces[node], net.kernel_fields[node]
    sysctls = {"ipv4/udp_l3mdev_accept": 1, "ipv6/conf/all/accept_dad": 0, "ipv6/conf/default/accept_dad": 0}
    sysctls["ipv6/conf/all/keep_addr_on_down"] = 1
    sysctls |= {f"ipv6/conf/{port.interface}/accept_dad": 0 for port in net.fabric.ports_of[node]}
    if net.fabric.nodes[node].kind is NodeKind.ROUTER:
        sysctls |= dict.fromkeys(("ipv4/ip_forward", "ipv6/conf/all/forwarding"), 1)
        sysctls |= {f"ipv{family}/fib_multipath_hash_policy": 1 for family in (4, 6)}
    groups, entries = _entries(net, node)
    down = [name for name, each in interfaces.items() if not each.up or Port(node, name) in net.conditions.down]
    ip = [*_devices(net, node), *groups, *_routes(net, node), *(f"link set dev {name} down" for name in down)]
    lines = [*_sysctls(sysctls), *_batch("ip", ip), *_batch("bridge", [*_ports(interfaces), *entries])]
    return "\n".join([*lines, *_sysctls(fields.get("sysctls", {})), *net.commands[node], "true\n"])


def _sysctls(values):
    return [f"echo {value} > /proc/sys/net/{path}" for path, value in values.items()]


def _batch(program, lines):
    return [f"{program} -force -batch - <<END", *lines, "END"] if lines else []


def _devices(net, node):
    interfaces = net.interfaces[node]
    order = ("loopback", "veth", "vrf", "bond", "bridge", "vxlan", "vlan", "macvlan")
    ordered = sorted(interfaces.values(), key=lambda each: order.index(each.kind))
    for each in ordered:
        if settings := _settings(each):
            yield f"link add name {each.name} {settings}"
    for each in ordered:
        if each.kind not in ("loopback", "vrf"):
            yield f"link set dev {each.name} down address {net.mac(node, each.name)} mtu {each.mtu}"
    for each in ordered:
        if each.master:
            yield f"link set dev {each.name} master {each.master}"
    yield from (f"link set dev {each.name} up" for each in ordered)
    for each in ordered:
        for address in each.addresses:
            plain = net.frr or address.startswith("fe80:")
            options = ("metric 1024" if each.kind == "macvlan" else "") if plain else "noprefixroute"
            yield f"address add {address} dev {each.name} {options}"
    for interface, address, mac in net.kernel_fields[node].get("evpn_neighbors", ()):
        yield f"neighbor replace {address} lladdr {mac} dev {interface} nud noarp extern_learn"


def _settings(device):
    match device.kind:
        case "veth":
            return device.parent and device.name < device.parent and f"type veth peer name {device.parent}"
        case "vrf":
            return f"type vrf table {device.table}"
        case "bond":
            return f"type bond mode {device.bond_mode} miimon 100 xmit_hash_policy layer3+4"
        case "bridge":
            return "type bridge" + " vlan_filtering 1 vlan_default_pvid 0" * device.vlan_aware
        case "vlan":
            return f"link {device.parent} type vlan id {device.vlan}"
        case "macvlan":
            return f"link {device.parent} address {GATEWAY_MAC} type macvlan mode private"
        case "vxlan":
            vxlan = device.vxlan
            words = [f"id {vxlan.vni} tos 0x04" if vxlan.vni else "external", f"dstport {vxlan.port}"]
            words += [f"local {vxlan.local}"] * bool(vxlan.local) + ["nolearning"] * (not vxlan.learning)
            return f"type vxlan {' '.join(words)}"
    return None


def _routes(net, node):
    routes = sorted(net.routes[node].items(), key=lambda each: any(hop.gateway for hop in each[1].hops))
    for (table, prefix, metric), group in routes:
        if group.type != "local" and not (net.frr and group.protocol == "kernel"):
            hops = " ".join(map(_hop, group.hops))
            if len(group.hops) == 1:
                hops = hops.removeprefix("nexthop ")
            yield f"route replace {group.type} {prefix} table {table} metric {metric} {hops}"


def _hop(hop):
    via = f"via {'inet6' if ':' in hop.gateway else 'inet'} {hop.gateway} onlink" if hop.gateway else ""
    return f"nexthop {via} dev {hop.interface}"


def _ports(interfaces):
    for each in interfaces.values():
        port, own = each.bridging or BridgePort(), " self" * (each.kind == "bridge")
        if each.vxlan and each.master:
            learning, mapped = ("on" if flag else "off" for flag in (each.vxlan.learning, not each.vxlan.vni))
            yield f"link set dev {each.name} learning {learning} vlan_tunnel {mapped}"
        if port.isolated:
            yield f"link set dev {each.name} isolated on"
        if port.suppresses:
            yield f"link set dev {each.name} neigh_suppress on"
        for vlan in port.vlans:
            flags = " pvid" * (vlan == port.pvid) + " untagged" * (vlan in port.untagged)
            yield f"vlan add dev {each.name} vid {vlan}{flags}{own}"
        yield from (f"vlan add dev {each.name} vid {vlan} tunnel_info id {vni}" for vlan, vni in port.vnis)


def _entries(net, node):
    """The lines for `ip` that make the groups of VTEPs, and those for `bridge`."""
    fields, groups, lines, ids = net.kernel_fields[node], [], [], count(1)
    for bridge, vlan, mac, port in fields.get("bridge_fdb", ()):
        place = f"dev {port} master static" if port else f"dev {bridge} self local"
        lines.append(f"fdb replace {mac} {place}" + f" vlan {vlan}" * bool(vlan))
    for device, vni, mac, vteps in fields.get("vxlan_fdb", ()):
        start = f"{mac} dev {device} self" + f" src_vni {vni}" * bool(vni)
        if mac == FLOOD_MAC or len(vteps) == 1:
            lines += [f"fdb {'append' if mac == FLOOD_MAC else 'replace'} {start} dst {each.address}" for each in vteps]
            continue
        members = {next(ids): each.address for each in vteps}
        groups += [f"nexthop add id {number} via {address} fdb" for number, address in members.items()]
        groups.append(f"nexthop add id {(group := next(ids))} group {'/'.join(map(str, members))} fdb")
        lines.append(f"fdb replace {start} nhid {group}")
    return groups, lines
