"""Arguments and options that several verbs share."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


class BackendName(StrEnum):
    NETNS = "netns"
    CONTAINERLAB = "containerlab"


class KernelName(StrEnum):
    AUTO = "auto"
    HOST = "host"
    GUEST = "guest"


def _complete_lab(incomplete: str) -> list[str]:
    """With no offer from us, the shell completes a path."""
    from ..labfile.locate import bundled_paths

    bundled = [name for name in bundled_paths() if name.startswith(incomplete)]
    return bundled and bundled + sorted(path.name for path in Path().glob(f"{incomplete}*.y*ml"))


LabArgument = Annotated[
    str,
    typer.Argument(
        metavar="LAB",
        help="A lab file, a containerlab topology, or a bundled lab's name.",
        autocompletion=_complete_lab,
    ),
]
RunArgument = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A deployed lab, or the output folder of a run or a sweep.", autocompletion=_complete_lab
    ),
]
StepOption = Annotated[
    str | None,
    typer.Option(
        "--step",
        metavar="STEP",
        help="A step as reports name it, or SCENARIO:NUMBER. By default a folder's baseline, or a lab's present.",
    ),
]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Also show skipped checks, accepted warnings and tables of detail.")
]
OutOption = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The folder to write to.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a lab-file value. Repeatable.")
]
SetupOption = Annotated[
    Path | None,
    typer.Option("--setup", metavar="SCRIPT", help="A script that sets nodes up with `docker exec`, run in a sandbox."),
]
BackendOption = Annotated[BackendName, typer.Option("--backend", help="What runs the nodes.")]
KernelOption = Annotated[
    KernelName,
    typer.Option("--kernel", help="Which kernel runs the lab. auto takes a guest only if the host lacks a feature."),
]
FrrOption = Annotated[
    str | None,
    typer.Option(
        "--frr",
        metavar="ROOT|IMAGE|host",
        help="The FRR to run: a root file system, an image for containerlab, or the machine's, whatever was pulled.",
    ),
]
NameOption = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The deployed lab's name, if not the lab file's.")
]
AttachOption = Annotated[
    bool, typer.Option("--attach", help="With containerlab: use the lab that you deployed, and leave it running.")
]
TargetArgument = Annotated[
    list[str], typer.Argument(metavar="TARGET", help="`link A[:IF] B[:IF]`, `node N` or `domain D`.")
]
ScenarioOption = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run only this one. Repeatable.")]
CheckOption = Annotated[
    list[str] | None, typer.Option("--check", metavar="FILE.py", help="Also run the checks in this file. Repeatable.")
]


def with_setup(overrides: list[str] | None, script: Path | None) -> list[str]:
    """--setup sets the lab file's `setup`, but its path starts at the current folder."""
    path = script and script.parent.resolve() / script.name
    return [*(overrides or ()), *([f"setup={json.dumps(str(path), ensure_ascii=False)}"] if path else [])]
