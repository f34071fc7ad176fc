"""A lab file's `lossless`, and joining it with the settings in switches' own configs."""

from dataclasses import replace

from ..common.schema import Section
from ..inputs.document import Place
from ..model.intent import Intent
from ..model.lossless import (
    CNP_DSCP,
    CNP_PRIORITY,
    DSCPS,
    PRIORITIES,
    ROCE_DSCP,
    ROCE_PRIORITY,
    Lossless,
    Marking,
    NodeQos,
    PortQos,
)
from ..model.topology import Origin


class LosslessSection(Section):
    pass


def with_lossless(intent: Intent, section: LosslessSection | None, place: Place) -> Intent:
    if section is None:
        return intent
    origin = Origin(place.location.file, place.location.line or 1, "lossless")
    classes = {ROCE_DSCP: ROCE_PRIORITY, CNP_DSCP: CNP_PRIORITY}
    port = PortQos(
        tuple(classes.get(dscp, 0) for dscp in DSCPS),
        pfc=(ROCE_PRIORITY,),
        obeys=(ROCE_PRIORITY,),
        queues=tuple(PRIORITIES),
        ecn={ROCE_PRIORITY: Marking()},
        origins={"": origin},
    )
    return replace(intent, lossless=Lossless(default=NodeQos(port), origin=origin))
