"""Capturing a node's packets as a pcap. `capture_packets` runs in the client, and `main` inside the lab."""

import select
import socket
import struct
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from ...analysis.targets import require_known
from ...model.errors import FabriclabError, InputError
from ...model.scenario import StepSpec
from ..client import SupervisorClient
from .tool import ALL_PROTOCOLS, end_with_client, network_socket, networks, start_tool, wire_of

_PCAP_HEADER_BYTES = 24
_SO_TIMESTAMP, _SOL_PACKET, _PACKET_STATISTICS, _PACKET_AUXDATA = 29, 263, 6, 8
_TIMEVAL = struct.Struct("ll")
_AUXDATA = struct.Struct("=I12xHH")
_HAS_VLAN, _MACS_BYTES = 0x10, 12


def capture_packets(
    live: SupervisorClient,
    port: str,
    file: Path | None,
    count: int | None,
    seconds: float | None,
    progress: Callable[[str], None],
    *,
    wire: bool = False,
) -> None:
    """Capture to a file, or to standard output if there is none. Ctrl-C ends the capture cleanly."""
    node, _, interface = port.partition(":")
    if wire and not interface:
        raise InputError(f"--wire needs one interface, as {node}:IF")
    nodes = live.perform(StepSpec("current")).snapshot.nodes
    require_known("running node", node, nodes)
    if interface:
        require_known(f"interface of {node}", interface, nodes[node].kernel.interfaces)
    try:
        with file.open("xb") if file else nullcontext(sys.stdout.buffer) as output:
            limits = ("inf" if limit is None else str(limit) for limit in (count, seconds))
            stop, packets = start_tool(live, __name__, [node, interface, *limits, "wire" if wire else "port"])
            with stop, packets:
                if not (header := packets.read(_PCAP_HEADER_BYTES)):
                    raise FabriclabError(f"the capture on {port} did not start; its error is above")
                output.write(header)
                progress(f"capturing on {port}")
                with suppress(KeyboardInterrupt):
                    while chunk := packets.read1():  # type: ignore[attr-defined]
                        output.write(chunk)
                        output.flush()
                stop.close()
                output.write(packets.read())
    except OSError as error:
        raise FabriclabError(f"cannot write {file or 'the capture'}: {error.strerror}") from error


def _with_tag(frame: bytes, details: bytes) -> bytes:
    """Put back the VLAN tag, which Linux keeps beside a frame."""
    status, tag, protocol = _AUXDATA.unpack(details)
    return (
        frame[:_MACS_BYTES] + struct.pack("!HH", protocol, tag) + frame[_MACS_BYTES:] if status & _HAS_VLAN else frame
    )


def main(node: str, interface: str, count: float, seconds: float, wire: bool) -> None:
    end_with_client()
    from scapy.data import DLT_EN10MB
    from scapy.utils import RawPcapWriter

    network, interface = wire_of(node, interface) if wire else (networks()[node], interface)
    tap = network_socket(network, socket.AF_PACKET, socket.SOCK_RAW, 0 if interface else socket.htons(ALL_PROTOCOLS))
    tap.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
    tap.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
    if interface:
        tap.bind((interface, ALL_PROTOCOLS))
    writer = RawPcapWriter(sys.stdout.buffer, linktype=DLT_EN10MB, sync=True, snaplen=2**18)
    writer.write_header(None)
    deadline = time.monotonic() + seconds
    while count > 0 and (left := deadline - time.monotonic()) > 0:
        if sys.stdin in select.select([tap, sys.stdin], [], [], min(left, 3600))[0]:
            break
        with suppress(OSError):  # Nothing came, or the link is down for now.
            frame, extras, _, _ = tap.recvmsg(2**18, sum(socket.CMSG_SPACE(each.size) for each in (_TIMEVAL, _AUXDATA)))
            by_level = {level: data for level, _, data in extras}
            whole, microseconds = _TIMEVAL.unpack(by_level[socket.SOL_SOCKET])
            writer.write_packet(_with_tag(frame, by_level[_SOL_PACKET]), sec=whole, usec=microseconds)
            count -= 1
    _, missed = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
    if missed:
        print(f"warning: {missed} packets came too fast to be captured", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), float(sys.argv[4]), sys.argv[5] == "wire")
