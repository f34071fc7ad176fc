"""RoCE has its priority at every hop, both ends of each link pause it, and nothing else is paused."""

from collections.abc import Iterator
from dataclasses import replace

from ...common.text import listed
from ...model.lossless import Lossless
from ...model.result import Severity
from .hops import End, Fault, Hops, Unknown, unknown

CODES = ("not-lossless", "pfc-mismatch", "pause-too-wide")


def negotiated(near: End, far: End | None) -> End:
    """A willing end takes the priorities of a far end that advertises them and is not willing itself."""
    if not (near.qos.willing and far) or far.qos.willing or far.qos.advertises is False or far.qos.pfc == near.qos.pfc:
        return near
    taken = far.qos.pfc if far.qos.advertises else None
    notes = {"pfc": "it is willing, and takes them from the far end by DCBX"}
    return replace(near, qos=replace(near.qos, pfc=taken, obeys=taken, notes=near.qos.notes | notes))


def is_lossy(lossless: Lossless, end: End) -> bool:
    """Such a port has one fault that matters, and its other settings are left alone."""
    qos = end.qos
    return qos.priority(lossless.dscp) not in (None, lossless.priority) or qos.pfc == ()


def faults(lossless: Lossless, hops: Hops) -> Iterator[Fault | Unknown]:
    sender = hops.sender and negotiated(hops.sender, hops.receiver)
    receiver = hops.receiver and negotiated(hops.receiver, hops.sender)
    own: list[Fault | Unknown] = []
    for end, far, setting in ((receiver, sender, "pfc"), (sender, receiver, "obeys")):
        # A willing end is not to blame for what it was told.
        if end and not (far and end.qos.willing and end.qos.pfc is far.qos.pfc):
            own += _protects(lossless, end, setting)
            own += _too_wide(lossless, end)
        elif end:
            own += _protects(lossless, end, "")
    yield from own
    if sender and receiver and not any(isinstance(each, Fault) and each.severity is Severity.FAILURE for each in own):
        yield from _agree(sender, receiver)


def _priorities(numbers: tuple[int, ...]) -> str:
    return f"priorit{'y' if len(numbers) == 1 else 'ies'} {listed(numbers, 8)}" if numbers else "no priority"


def _because(end: End, setting: str) -> str:
    return f": {why}" if (why := end.why(setting)) else ""


def _protects(lossless: Lossless, end: End, setting: str) -> Iterator[Fault | Unknown]:
    qos, dscp, wanted = end.qos, lossless.dscp, lossless.priority
    message = f"RoCE (DSCP {dscp}) is not lossless at {{ports}}"
    priority, paused = qos.priority(dscp), getattr(qos, setting) if setting else (wanted,)
    has_none = setting and qos.pfc == () and qos.obeys == ()
    if priority not in (None, wanted) and not has_none:
        where = "the lab file asks for" if lossless.declared else "most switches give it"
        cause = f"DSCP {dscp} is in priority {priority} there{_because(end, 'priorities')}; {where} priority {wanted}"
        cause += f", and the port has PFC on {_priorities(qos.pfc)}" if qos.pfc else ""
        advice = f"map DSCP {dscp} to priority {wanted}, or give RoCE's `dscp` and `priority` under `lossless`"
        if priority in (qos.pfc or ()):
            message = f"RoCE (DSCP {dscp}) changes priority at {{ports}}, so a pause stops the wrong traffic"
        yield Fault("not-lossless", message, end.ports, cause, advice, end.cite("priorities", dscp))
    elif paused is not None and wanted not in paused:
        if qos.pfc == qos.obeys:
            cause, setting = f"PFC is on {_priorities(paused)} there", "pfc"
        else:
            cause = f"the port {'sends no' if setting == 'pfc' else 'ignores'} pause frames for priority {wanted}"
        advice = f"turn PFC on for priority {wanted}, in both directions; if no RoCE passes here, list who sends it "
        advice += "under `lossless` as `endpoints`"
        yield Fault("not-lossless", message, end.ports, cause + _because(end, setting), advice, end.cite(setting))
    elif priority is None:
        yield unknown(end, f"the priority of DSCP {dscp}", "priorities", vital=True)
    elif paused is None:
        yield unknown(end, "which priorities have PFC", "pfc", vital=True)


def _too_wide(lossless: Lossless, end: End) -> Iterator[Fault | Unknown]:
    qos, message = end.qos, "a pause at {ports} stops more than lossless traffic"
    if qos.link_pause is None and qos.pfc:
        yield unknown(end, "whether link pause is on", "link_pause")
    if qos.link_pause:
        cause = "link pause (IEEE 802.3x) is on, which stops every priority"
        yield Fault("pause-too-wide", message, end.ports, cause, "turn it off, and use PFC", end.cite("link_pause"))
    lossy = {0: "unmarked traffic", lossless.cnp_dscp: "congestion notifications"}
    lossy |= {each.dscp: f"{each.name} traffic" for each in lossless.others if not each.lossless}
    intended = {lossless.priority, *(lossless.pfc or (qos.priority(x.dscp) for x in lossless.others if x.lossless))}
    for priority in (each for each in qos.pfc or () if each not in intended):
        caught = [name for dscp, name in lossy.items() if qos.priority(dscp) == priority]
        if caught or lossless.declared:
            cause = f"PFC is on priority {priority}, which "
            cause += f"carries {listed(caught)}" if caught else "the lab file does not ask for"
            advice = f"turn PFC off for priority {priority}, or list it under `lossless` as `pfc`"
            severity = Severity.FAILURE if caught or lossless.pfc else Severity.WARNING
            yield Fault("pause-too-wide", message, end.ports, cause, advice, end.cite("pfc", priority), severity)


def _agree(sender: End, receiver: End) -> Iterator[Fault]:
    """A NIC may use fewer of the lossless priorities than its switch offers."""
    if sender.qos.pfc is None or receiver.qos.pfc is None or sender.qos.pfc == receiver.qos.pfc:
        return
    more, fewer = sorted((sender, receiver), key=lambda end: (-len(end.qos.pfc or ()), end.qos.pfc))
    many, few = more.qos.pfc or (), fewer.qos.pfc or ()
    if not (fewer.is_server and {*few} < {*many}) and few:
        cause = f"PFC is on {_priorities(many)} there, and on {_priorities(few)} at the far end"
        cause += "; both are willing, so DCBX may settle on either" if more.qos.willing and fewer.qos.willing else ""
        message, advice = "{ports} and the far end disagree on PFC", "give both ends the same priorities"
        lines = [*more.cite("pfc"), *fewer.cite("pfc")]
        yield Fault("pfc-mismatch", message, more.ports, cause, advice, lines, disputed=True)
