from concurrent.futures import ThreadPoolExecutor

from fabriclab.analysis.forwarding.flow import DELIVER, Flow, Hop
from fabriclab.analysis.forwarding.tunnels import Underlay

TUNNEL = "leaf1", "", "10.0.0.1", "10.0.0.2", 4789


def test_a_tunnel_is_routed_into_itself_only_for_the_thread_that_follows_it():
    seen = {}

    def outer(*_):
        if not seen:
            seen["own"] = underlay.crossings(*TUNNEL)
            with ThreadPoolExecutor(1) as other:
                seen["other"] = other.submit(underlay.crossings, *TUNNEL).result()
        return Flow(lambda _: DELIVER), Hop("leaf1")

    underlay = Underlay(outer)
    assert len(underlay.crossings(*TUNNEL)) == len(seen["other"]) == 1 and seen["own"] is None
