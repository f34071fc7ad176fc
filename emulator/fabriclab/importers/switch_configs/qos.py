"""A switch's QoS settings, with what the `lossless` check needs to know of its ports."""

from collections import defaultdict
from dataclasses import replace
from ipaddress import ip_interface

from ...model.lossless import NodeQos, PortQos, SwitchPort
from .switch import Device, Switch


def switch_qos(switch: Switch) -> NodeQos | None:
    """None for a plain router, whose settings only the lab file can give."""
    if switch.system in ("FRR", "Linux"):
        return None
    why = {"": "its QoS settings are not in the files that were read"}
    qos = switch.qos or NodeQos(PortQos(notes=why), system=switch.system)
    stacked: dict[str | None, list[Device]] = defaultdict(list)
    for device in switch.devices.values():
        stacked[device.parent].append(device)
    ports = {}
    for device in switch.devices.values():
        top = bond_of(switch, device) or device
        if device.kind == "port" and device.up and top.up:
            routed = [top, *stacked[top.name]]
            if (bridge := switch.devices.get(top.master or "")) and bridge.kind == "bridge":
                carried = (each for each in stacked[bridge.name] if each.vlan in (top.untagged, *top.tagged))
                routed = list(carried) if bridge.vlan_aware else [bridge]
            subnets = {(each.master or "", str(ip_interface(x).network)) for each in routed for x in each.addresses}
            ports[device.name] = SwitchPort(device.speed, device.mtu, tuple(sorted(subnets)), top.untagged)
    return replace(qos, switch_ports=ports)


def bond_of(switch: Switch, port: Device) -> Device | None:
    master = switch.devices.get(port.master or "")
    return master if master and master.kind == "bond" else None
