"""Which traffic is RoCE in a step, and its paths."""

from dataclasses import dataclass

from ...analysis.lossless.paths import Paths, paths_between
from ...analysis.lossless.senders import Senders, roce_senders
from ...model.fabric import Port
from ...model.lossless import Lossless
from ..context import StepContext


@dataclass(frozen=True)
class Roce:
    lossless: Lossless
    senders: Senders
    paths: Paths

    def priority(self, ingress: Port) -> int | None:
        """The priority of RoCE in a node that it enters by this port. None if that is unknown."""
        return self.lossless.at(ingress).priority(self.lossless.dscp)

    def may_pause(self, ingress: Port) -> bool:
        """Whether a port can make the far end hold RoCE back. It may, unless a setting is known to prevent that."""
        near, priority = self.lossless.at(ingress), self.priority(ingress)
        if priority is None or near.pfc is None or near.willing or near.link_pause:
            return True
        return priority in near.pfc


def roce_traffic(context: StepContext) -> Roce:
    """For `context.shared`, in a lab that has lossless settings."""
    lossless = context.intent.lossless or Lossless()
    senders = roce_senders(context.intent, lossless, context.endpoints)
    names = frozenset(each.name for each in senders.roce)
    return Roce(lossless, senders, paths_between(context.data_plane, names, names))
