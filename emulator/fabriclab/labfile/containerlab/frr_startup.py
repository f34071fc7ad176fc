"""`exec` lines that switch FRR's daemons on and start it, in an image where they are off."""

import re

from ...model.topology import FRR_DAEMONS, ExecLine, NodeFile
from ..frr_files import commands_run, daemons_file

START = r"(?:(?:/usr/lib/frr/)?frrinit\.sh|/etc/init\.d/frr|service frr) (?:re)?start|systemctl (?:re)?start frr"
_SWITCHED_ON = re.compile(r"\b([a-z0-9]+d)=yes\b(?!.\1=no)")


def without_start(lines: list[ExecLine]) -> list[ExecLine]:
    """The backend starts FRR. Its own script would add watchfrr, which brings back what a fault has killed."""
    return [line for line in lines if not re.fullmatch(START, " ".join(line.command.split()))]


def edited_daemons_file(node: str, files: dict[str, NodeFile], lines: list[ExecLine]) -> dict[str, NodeFile]:
    """What these commands would make of the image's own, if they then start FRR."""
    commands = commands_run(files, lines).decode(errors="replace")
    edits = "\n".join(line for line in commands.splitlines() if FRR_DAEMONS in line)
    if FRR_DAEMONS in files or not edits or not re.search(START, " ".join(commands.split())):
        return {}
    return {FRR_DAEMONS: NodeFile(daemons_file(_SWITCHED_ON.findall(edits)), f"{node}/daemons")}
