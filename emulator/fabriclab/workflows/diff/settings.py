"""A node's VRFs, VLANs, bonds, VNIs, route targets, firewall rules and lossless settings, and changes to them.

A change here can lose redundancy, open a path or drop a service while every route stays as it was. MAC addresses are
left out, because Linux makes most of them up at each boot.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ...analysis.frr.routers import config_of, evpn_of
from ...analysis.lossless import wording
from ...checks import lossless
from ...common.text import listed
from ...model.firewall import FirewallRule, Ruleset
from ...model.intent import Intent, tenant_label
from ...model.kernel import Interface
from ...model.layer2 import BridgePort
from ...model.recording import Problem, Snapshot
from .model import Behaviour, Change, Kind, Rating, Settings

_UNTRANSLATED, _OMITTED = "untranslated settings", "omitted settings"
FROM_CONFIG = ("vni", "imports", "exports", _UNTRANSLATED, _OMITTED)
"""The kinds of setting that follow from the lines of a config."""
_FINGERPRINT = re.compile(r" \(hidden:[0-9a-f]{4}\)")
_MAY_GROW = ("vrf", "bond", "bridge", "port")


def settings_of(name: str, snapshot: Snapshot, omitted: Sequence[Problem] = ()) -> Settings:
    kernel = snapshot.nodes[name].kernel
    members: dict[str | None, list[str]] = {}
    for each in sorted(kernel.interfaces):
        members.setdefault(kernel.interfaces[each].master, []).append(each)
    devices = (pair for each in kernel.interfaces.values() for pair in _device(each, members.get(each.name, [])))
    every = *devices, *_vnis(name, snapshot), *_chains(kernel.firewall or Ruleset())
    return {subject: tuple(values) for subject, values in (*every, *_not_emulated(omitted))}


def lossless_settings(name: str, intent: Intent) -> Settings:
    found = wording.settings_text(name, intent.fabric, intent.lossless) if intent.lossless else ()
    return {subject: tuple(values) for subject, values in found}


def _not_emulated(omitted: Sequence[Problem]) -> Iterator[tuple[str, Iterable[str]]]:
    for subject, kind in ((_UNTRANSLATED, "untranslated"), (_OMITTED, "not-emulated")):
        if settings := {each.setting for each in omitted if each.kind == kind}:
            yield subject, sorted(settings)


def _device(device: Interface, members: list[str]) -> Iterator[tuple[str, Iterable[str]]]:
    name = device.name
    if device.table is not None:
        yield f"vrf {name}", members
    elif device.bond_mode:
        yield f"bond {name}", [f"mode {device.bond_mode}", *members]
    elif device.kind == "bridge":
        yield f"bridge {name}", [*["VLAN-aware"] * device.vlan_aware, *members]
    elif device.vlan is not None:
        yield f"vlan {name}", [f"VLAN {device.vlan} on {device.parent}"]
    elif vxlan := device.vxlan:
        vnis = [vxlan.vni] if vxlan.vni else vxlan.accepted
        carried = ["every VNI"] if vnis is None else [f"VNI {vni}" for vni in vnis]
        yield f"vxlan {name}", [*carried, f"from {vxlan.local or 'any address'}", f"UDP port {vxlan.port}"]
    if device.bridging:
        yield f"port {name}", _carried(device.bridging)


def _carried(port: BridgePort) -> Iterator[str]:
    yield from (f"VLAN {span}" for span in _spans({*port.vlans} - {*port.untagged}))
    yield from (f"VLAN {span} untagged" for span in _spans(port.untagged))
    yield f"PVID {port.pvid or 'none'}"
    yield from (f"VLAN {vlan} as VNI {vni}" for vlan, vni in port.vnis)
    yield "isolated" if port.isolated else "not isolated"


def _spans(numbers: Iterable[int]) -> Iterator[str]:
    """A trunk may carry thousands of VLANs, and so only a short run is spelt out."""
    for _, run in groupby(enumerate(sorted(numbers)), key=lambda pair: pair[1] - pair[0]):
        own = [number for _, number in run]
        yield from map(str, own) if len(own) <= 64 else [f"{own[0]}-{own[-1]}"]


def _vnis(name: str, snapshot: Snapshot) -> Iterator[tuple[str, Iterable[str]]]:
    evpn = evpn_of(snapshot, name)
    for number, vni in evpn.vnis.items() if evpn else ():
        yield f"vni {number}", [f"layer {vni.layer} in VRF {tenant_label(vni.vrf)}"]
        # An L3VNI's targets belong to its VRF, and stay when the VRF gets another VNI.
        owner = f"VRF {tenant_label(vni.vrf)}" if vni.layer == 3 else f"VNI {number}"
        config = config_of(snapshot, name, vni.vrf if vni.layer == 3 else "")
        written = config.route_targets("export", None if vni.layer == 3 else number)
        yield f"imports {owner}", sorted(vni.import_targets)
        yield f"exports {owner}", sorted(vni.export_targets) if written else ["derived from the ASN"]


def _chains(ruleset: Ruleset) -> Iterator[tuple[str, Iterable[str]]]:
    for table, chain in ((each, own) for each in ruleset.tables for own in each.chains):
        hook = " ".join(("hook", chain.hook or "", *chain.devices, f"priority {chain.priority}"))
        base = [hook, f"policy {chain.policy}"] if chain.hook else []
        subject = f"firewall {'legacy ' * table.legacy}{table.family} {table.name} {chain.name}"
        yield subject, [*base, *map(_rule_text, chain.rules)]


def _rule_text(rule: FirewallRule) -> str:
    words = []
    for match in rule.matches:
        values = " ".join(".".join(element) for element in match.elements)
        mask = "" if match.mask is None else f"& {match.mask:#x}"
        words += [".".join(match.keys), mask, "!=" * match.negated, values]
    return " ".join(filter(None, (*words, rule.action, rule.target)))


def differing(old: Settings | None, new: Settings | None) -> list[str]:
    """The subjects whose settings differ, where both sides recorded them."""
    if old is None or new is None:
        return []
    return sorted(subject for subject in old.keys() | new.keys() if old.get(subject) != new.get(subject))


def setting_text(subject: str, values: Iterable[str]) -> str:
    kind, _, name = subject.partition(" ")
    title = f"{name} {kind}" if kind in ("imports", "exports") else f"{subject}:"
    return f"{title} {listed(values) or 'nothing'}"


def settings_changes(before: Behaviour, after: Behaviour) -> Iterator[Change]:
    """Queues are not simulated, so a change to a lossless setting counts as harmless only where it mends a failure."""
    mended = {name for name in _lossy(before) - _lossy(after) if _has_pfc(after, name)}
    for name, node in before.nodes.items():
        old, new = node.settings, after.nodes[name].settings if name in after.nodes else None
        for subject in differing(old, new):
            assert old is not None and new is not None
            change = _change(name, subject, old.get(subject), new.get(subject))
            mends = name in mended and subject.startswith(wording.SUBJECT)
            if subject == wording.UNREAD:
                change = replace(change, rating=Rating.REGRESSION)
            elif mends:
                change = replace(change, rating=Rating.HARMLESS)
            yield change


def _has_pfc(side: Behaviour, name: str) -> bool:
    """Without it, a node's failures may be gone only because it is no longer checked."""
    return name in side.nodes and wording.has_pfc(side.nodes[name].settings or {})


def _lossy(side: Behaviour) -> set[str]:
    failures = (each for step in side.steps.values() for each in step.failures if each.code in lossless.CODES)
    return {node for each in failures for node in each.nodes}


def _change(node: str, subject: str, was: tuple[str, ...] | None, now: tuple[str, ...] | None) -> Change:
    kind, shared = subject.partition(" ")[0], {*(was or ())} & {*(now or ())}
    if was is None or now is None:
        texts = [f"no {subject}" if side is None else setting_text(subject, side) for side in (was, now)]
        growth = was is None and kind != "firewall"
    else:
        gone, come = ([each for each in side if each not in shared] for side in (was, now))
        texts = [setting_text(subject, side) if side else "without it" for side in (gone, come)]
        texts = texts if gone or come else [f"{subject}: its rules", "in another order"]
        growth = not gone and kind in _MAY_GROW
    texts = [_FINGERPRINT.sub("", text) for text in texts]
    texts[1] = "with other values" if texts[0] == texts[1] else texts[1]
    # The lab cannot show what an untranslated setting does, so adding one is no safer than removing one.
    is_harmless = subject == _OMITTED or (growth and subject != _UNTRANSLATED)
    return Change(Kind.SETTINGS, Rating.HARMLESS if is_harmless else Rating.REGRESSION, (node,), (), texts[0], texts[1])
