"""bfdd's sessions: those of its own config, and those that BGP, OSPF, IS-IS and static routes have asked for."""

from ...model.recording import BfdPeer
from .daemons import Daemons


def read_bfd(daemons: Daemons) -> tuple[BfdPeer, ...]:
    peers = (
        BfdPeer(each["peer"], each["status"], each.get("interface", ""), each.get("local", ""), each["multihop"])
        for each in daemons.json("bfdd", "show bfd peers")
        if each.get("vrf", "default") == "default"
    )
    return tuple(sorted(peers))
