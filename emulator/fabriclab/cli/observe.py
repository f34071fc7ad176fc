"""Looking at a deployed lab: `check`, `trace` and `capture`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from .deployed import attached, look, require_sound
from .options import Format, FormatOption, LabArgument, NameOption, OutOption
from .output import print_json, progress, show
from .verdict import conclude


def check(
    lab: LabArgument, name: NameOption = None, format: FormatOption = Format.TABLE, out: OutOption = None
) -> None:
    """Run the checks on a deployed lab as it is now."""
    from ..analysis.redaction import input_digests
    from ..harness.probes.client import ProbeClient
    from ..model.recording import ScenarioRecord

    with attached(lab, name) as live:
        running, recording, record = live.lab(), live.recording(), look(live)
        expected = running.expectations_under(record.snapshot.conditions, recording.baseline.snapshot.conditions)
        record = replace(record, step=replace(record.step, expectations=expected))
        with ProbeClient(live, recording) as probes:
            current = ScenarioRecord(record.step.name, (probes.probe(record),))
    recording = replace(recording, scenarios=(current,), reference_baseline=True, inputs=input_digests(running))
    conclude(recording, format, out)


def trace(
    lab: LabArgument,
    node: Annotated[str, typer.Argument(metavar="NODE")],
    address: Annotated[str, typer.Argument(metavar="ADDRESS")],
    name: NameOption = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show every path from a node to an address, with its share."""
    from ..analysis.forwarding.forwarding import trace as trace_paths
    from ..reports.views import trace_view

    with attached(lab, name) as live:
        intent, record = live.recording().intent, look(live)
    traced = trace_paths(intent, record.snapshot, node, address)
    if format is Format.JSON:
        print_json(asdict(traced))
    else:
        show(trace_view(traced))
    require_sound(record.unsettled, record.snapshot.deaths)


def capture(
    lab: LabArgument,
    port: Annotated[str, typer.Argument(metavar="NODE[:IF]", help="One interface, or all of a node's.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new pcap file, or - for standard output.")],
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many packets.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long.")] = None,
    wire: Annotated[
        bool, typer.Option("--wire", help="Show a MACsec port's frames encrypted, as they travel.")
    ] = False,
    name: NameOption = None,
) -> None:
    """Write a node's packets as a pcap, until a limit or Ctrl-C."""
    from ..harness.probes.capture import capture_packets

    with attached(lab, name) as live:
        capture_packets(live, port, None if str(file) == "-" else file, count, seconds, progress(), wire=wire)
