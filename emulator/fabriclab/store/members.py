"""A gzip file in several members, of which a reader can unpack any one alone.

To any other program it is a plain gzip file of all the members, joined. The first member is empty, and the comment in
its header lists the others. A file that was unpacked and packed again has lost that list, and is read whole.
"""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

_HEADER = b"\x1f\x8b\x08\x10\x00\x00\x00\x00\x00\xfffabriclab members "  # Deflate, with a comment and no time.
_EMPTY_BODY = b"\x00\x03\x00" + bytes(8)  # The comment's end, no data, and a checksum and a size of zero.


@dataclass(frozen=True)
class Member:
    label: str
    packed: memoryview

    def content(self) -> bytes:
        return gzip.decompress(self.packed)


def pack(content: bytes) -> bytes:
    return gzip.compress(content, compresslevel=3, mtime=0)


def pack_members(labelled: Sequence[tuple[str, bytes]]) -> bytes:
    """Each is a label and what `pack` made."""
    index = json.dumps([(label, len(packed)) for label, packed in labelled]).encode("ascii")
    return b"".join([_HEADER, index, _EMPTY_BODY, *(packed for _, packed in labelled)])


def members_of(file: bytes) -> list[Member] | None:
    """None if the file has no list of members, or one that does not fit it."""
    end = file.find(_EMPTY_BODY, len(_HEADER))
    if not file.startswith(_HEADER) or end < 0:
        return None
    try:
        labels, sizes = zip(*json.loads(file[len(_HEADER) : end]), strict=True)
        offsets = list(accumulate(map(int, sizes), initial=end + len(_EMPTY_BODY)))
    except (TypeError, ValueError):
        return None
    if offsets[-1] != len(file):
        return None
    spans = zip(labels, pairwise(offsets), strict=True)
    return [Member(str(label), memoryview(file)[first:last]) for label, (first, last) in spans]
