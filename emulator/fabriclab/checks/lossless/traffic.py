"""Which traffic is RoCE in a step, and its paths."""

from dataclasses import dataclass

from ...analysis.lossless.paths import Paths, paths_between
from ...analysis.lossless.senders import Senders, roce_senders
from ...model.lossless import Lossless
from ..context import StepContext


@dataclass(frozen=True)
class Roce:
    lossless: Lossless
    senders: Senders
    paths: Paths


def roce_traffic(context: StepContext) -> Roce:
    """For `context.shared`, in a lab that has lossless settings."""
    lossless = context.intent.lossless or Lossless()
    senders = roce_senders(context.intent, lossless, context.endpoints)
    names = frozenset(each.name for each in senders.roce)
    return Roce(lossless, senders, paths_between(context.data_plane, names, names))
