"""The line that says what a verdict covers."""

from dataclasses import asdict

from ..common.text import counted, listed
from ..model.result import Coverage, Omission

_PAIRS = {
    Omission.UNMODELLED: "whose path is not modelled",
    Omission.CUT_OFF: "cut off by a fault",
    Omission.DECLARED_APART: "that the lab keeps apart",
    Omission.OTHER_IGP: "between IGP domains",
    Omission.TRANSIT: "to or from transit routers",
    Omission.SCREENED: "from routed servers to switches",
    Omission.UPSTREAM: "from upstream routers",
    Omission.UNROUTED: "from hosts that route only some prefixes",
}


def extent_text(extent: Coverage | None, several_steps: bool = False) -> str:
    if extent is None:
        return "Checked no forwarding."
    nodes = [counted(number, noun) for noun, number in (("host", extent.hosts), ("router", extent.routers)) if number]
    origin = "declared endpoints" if extent.declared else "derived from the configs"
    checked = f"no pairs ({origin})"
    if extent.families:
        families = ", ".join(f"IPv{family}" for family in extent.families)
        checked = f"{counted(extent.pairs, 'pair')} among {listed(nodes)} ({families}; {origin})"
    omitted = [_omission(why, number, extent.declared, several_steps) for why, number in extent.left_out.items()]
    omitted += [f"all of IPv{family}" for family in extent.idle_families]
    return f"Checked {checked}. Left out: {', '.join(omitted) or 'nothing'}."


def extent_document(extent: Coverage | None) -> dict[str, object] | None:
    return asdict(extent) if extent else None


def _omission(why: Omission, number: int, declared: bool, several_steps: bool) -> str:
    unasked = f"not {'declared' if declared else 'originated'}"
    match why:
        case Omission.NODES:
            return f"{counted(number, 'node')} not run or not read"
        case Omission.HOSTS:
            return f"{counted(number, 'host')} {unasked if declared else 'without an address'}"
        case Omission.PREFIXES:
            return f"{counted(number, 'originated prefix', 'originated prefixes')} with no endpoint"
        case Omission.ADDRESSES:
            return f"{counted(number, 'address', 'addresses')} {unasked}"
        case Omission.LINKS:
            return counted(number, "link subnet")
    return f"{'up to ' * (several_steps and why is Omission.CUT_OFF)}{counted(number, 'pair')} {_PAIRS[why]}"
