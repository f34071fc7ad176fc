from fabriclab.harness.frr.updates import Stream
from fabriclab.model.bgp import SentRoutes


def message(kind, body=b""):
    return b"\xff" * 16 + (19 + len(body)).to_bytes(2) + bytes([kind]) + body


def update(withdrawn="", attributes="", announced=""):
    gone, attributes, come = map(bytes.fromhex, (withdrawn, attributes, announced))
    return message(2, len(gone).to_bytes(2) + gone + len(attributes).to_bytes(2) + attributes + come)


OPEN = message(1, bytes(10))
BASIC = "40 01 01 00  50 02 0006 02 01 0000fde9"


def sent_routes(data, with_path_ids, asn_bytes):
    stream = Stream(0)
    stream.add(0, data)
    return stream.routes(with_path_ids, asn_bytes)


def test_segments_may_repeat_and_wrap_around_but_not_be_missing():
    def routes(*segments):
        stream = Stream(segments[0][0])
        for segment in segments:
            stream.add(*segment)
            stream.routes(set(), 4)
        return stream.routes(set(), 4)

    data, first = OPEN + update("", BASIC, "10 0a02"), 2**32 - 25
    head, middle, tail = (first, data[:30]), (5, data[30:50]), (25, data[50:])
    whole = (SentRoutes(("10.2.0.0/16",), (65001,)),)
    assert routes(head, middle, (first, data[:35]), tail, middle) == routes(head, tail, middle) == whole
    assert routes(head, tail) is None
    assert routes((0, message(4))) is None


def test_what_only_internal_neighbours_and_wide_bandwidths_carry():
    confederation_sequence_and_set = "40 02 16  03 01 00000001  02 01 00000002  01 02 00000003 00000004"
    bandwidth = "c0 19 14 02060000 0000000ba43b7400 0000fde9 00000000"
    attributes = f"40 01 01 00 {confederation_sequence_and_set} 40 05 04 000000c8 {bandwidth}"
    (sent,) = sent_routes(OPEN + update("", attributes, "10 0a02"), set(), 4)
    assert (sent.as_path, sent.as_path_length) == ((1, 2, 3, 4), 2)
    assert (sent.local_preference, sent.bandwidth) == (200, 400 * 10**9)


def test_only_the_last_word_on_a_prefix_stands():
    stream = OPEN + update("", BASIC, "18 0a0100  10 0a02  00") + update("10 0a02")
    stream += update("", f"{BASIC} 80 04 04 00000007  c0 10 08 0004fde94c3ebc20", "00")
    assert sent_routes(stream, set(), 4) == (
        SentRoutes(("10.1.0.0/24",), (65001,)),
        SentRoutes(("0.0.0.0/0",), (65001,), med=7, bandwidth=400_000_000),
    )


def test_with_add_path_a_prefix_stands_while_one_of_its_paths_does():
    reach = f"80 0e 23 0002 01 10 {'00' * 16} 00  00000001 10 fd00  00000002 10 fd00"
    stream = OPEN + update("", f"{BASIC} {reach}") + update("", "80 0f 0a 0002 01 00000001 10 fd00")
    assert sent_routes(stream, {6}, 4) == (SentRoutes(("fd00::/16",), (65001,)),)
    assert sent_routes(stream + update("", "80 0f 0a 0002 01 00000002 10 fd00"), {6}, 4) == ()


def test_the_next_hop_is_read_unless_it_is_link_local():
    def next_hop(attributes, announced=""):
        (routes,) = sent_routes(OPEN + update("", f"{BASIC} {attributes}", announced), set(), 4)
        return routes.next_hop

    link_local = f"fe80 {'00' * 13} 01"
    assert next_hop("40 03 04 c0000209", "10 0a02") == "192.0.2.9"
    assert next_hop(f"80 0e 28 0002 01 20 fd00 {'00' * 13} 09 {link_local} 00 10 fd00") == "fd00::9"
    assert next_hop(f"80 0e 18 0001 01 10 {link_local} 00 10 0a02") is None
