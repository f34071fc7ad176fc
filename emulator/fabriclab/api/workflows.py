"""The commands that take a lab or a stored run, as functions. A keyword is the option of that name."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..checks.registry import CheckSource
from ..model.coverage import Coverage
from ..model.errors import InputError
from ..store.folder import clear
from ..workflows.base import Options, Report, open_report
from ..workflows.diff import workflow as diff_workflow
from ..workflows.diff.workflow import Operand
from ..workflows.query.coverage import run_coverage
from ..workflows.query.runs import open_run
from ..workflows.rollout import workflow as rollout_workflow
from ..workflows.run import workflow as run_workflow
from ..workflows.sweep import workflow as sweep_workflow
from .results import Result

StrPath = str | os.PathLike[str]
Overrides = Mapping[str, object]
"""Dotted keys of the lab file and their values, as `--set` takes them."""


def run(
    lab: StrPath,
    overrides: Overrides | None = None,
    *,
    scenarios: Sequence[str] = (),
    checks: Iterable[CheckSource] = (),
    backend: str = "netns",
    frr: str | None = None,
    attach: bool = False,
    out: StrPath | None = None,
    kernel: str = "auto",
) -> Result:
    """Start a lab, check its baseline, run these scenarios or all, and destroy it."""
    options = options_of(overrides, checks, backend, kernel, frr, _cleared(out), attach=attach)
    return _stored(run_workflow.run(os.fspath(lab), options, scenarios=_list("scenarios", scenarios)), options)


def sweep(
    lab: StrPath,
    overrides: Overrides | None = None,
    *,
    depth: int = 1,
    symmetry: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    checks: Iterable[CheckSource] = (),
    backend: str = "netns",
    frr: str | None = None,
    out: StrPath | None = None,
    kernel: str = "auto",
    only: Sequence[str] = (),
) -> Result:
    """Try every link, node and domain failure. With `out`, an interrupted sweep resumes."""
    options = options_of(overrides, checks, backend, kernel, frr, _cleared(out))
    report = sweep_workflow.sweep(
        os.fspath(lab),
        options,
        depth=depth,
        symmetry=symmetry,
        jobs=jobs,
        scheduler=scheduler,
        only=_list("only", only),
    )
    return _stored(report, options)


def diff(
    before: StrPath,
    after: StrPath | None = None,
    overrides: Overrides | None = None,
    *,
    expect: Sequence[str] = (),
    scenarios: Sequence[str] = (),
    sweep: int = 0,
    before_overrides: Overrides | None = None,
    after_overrides: Overrides | None = None,
    before_frr: str | None = None,
    after_frr: str | None = None,
    checks: Iterable[CheckSource] = (),
    backend: str = "netns",
    frr: str | None = None,
    out: StrPath | None = None,
    kernel: str = "auto",
) -> Result:
    """Compare two labs, `PATH@REVISION`s, stored runs or baseline files. Without `after`, it is `before` again."""
    old, new = os.fspath(before), os.fspath(before if after is None else after)
    options = options_of(overrides, checks, backend, kernel, frr, _cleared(out, old, new))
    report = diff_workflow.diff(
        Operand(old, _as_set(before_overrides), before_frr),
        Operand(new, _as_set(after_overrides), after_frr),
        options,
        expect=_list("expect", expect),
        scenarios=_list("scenarios", scenarios),
        sweep=sweep,
    )
    return _stored(report, options)


def rollout(
    before: StrPath,
    after: StrPath,
    overrides: Overrides | None = None,
    *,
    stages: Sequence[str] = (),
    by: str = "node",
    drain: bool = False,
    checks: Iterable[CheckSource] = (),
    backend: str = "netns",
    frr: str | None = None,
    out: StrPath | None = None,
    kernel: str = "auto",
) -> Result:
    """Apply a change stage by stage, roll it back, check every step, and compare the result with a fresh boot."""
    options = options_of(overrides, checks, backend, kernel, frr, _cleared(out))
    old, new = os.fspath(before), os.fspath(after)
    report = rollout_workflow.rollout(old, new, options, stages=_list("stages", stages), by=by, drain=drain)
    return _stored(report, options)


def coverage(run: StrPath) -> Coverage:
    """Which route-map entries and list entries a route matched, in a deployed lab or an output folder."""
    return run_coverage(open_run(os.fspath(run)))


def load(folder: StrPath, *, checks: Iterable[CheckSource] = (), out: StrPath | None = None) -> Result:
    """Open a stored run, sweep or diff, and judge it again. It writes reports only to `out`."""
    if out is not None and not _is_among(out, [folder]):
        clear(Path(out))
    report = open_report(Path(folder), Options(check_sources=checks))
    if out is not None:
        report.store(Path(out))
    return Result(report)


def options_of(
    overrides: Overrides | None,
    checks: Iterable[CheckSource],
    backend: str,
    kernel: str,
    frr: str | None,
    out: Path | None = None,
    attach: bool = False,
) -> Options:
    return Options(
        overrides=_as_set(overrides),
        check_sources=checks,
        backend=backend,
        kernel=kernel,
        frr=frr,
        out=out,
        attach=attach,
    )


def as_json(value: object) -> str:
    """Tuples become lists, and paths and addresses text, as a lab file would have them."""
    return json.dumps(value, default=str, ensure_ascii=False)  # YAML does not read JSON's surrogate pairs.


def _as_set(overrides: Overrides | None) -> list[str]:
    return [f"{key}={as_json(value)}" for key, value in (overrides or {}).items()]


def _list(keyword: str, values: Sequence[str]) -> list[str]:
    if isinstance(values, str):
        raise InputError(f"`{keyword}` takes a list: write {keyword}=[{values!r}]")
    return list(values)


def _cleared(out: StrPath | None, *inputs: StrPath) -> Path | None:
    """First of all, so that no way of ending leaves an earlier verdict there."""
    if out is None:
        return None
    clear(Path(out), keep_data=_is_among(out, inputs))
    return Path(out)


def _is_among(path: StrPath, others: Iterable[StrPath]) -> bool:
    return os.path.realpath(path) in map(os.path.realpath, others)


def _stored(report: Report, options: Options) -> Result:
    _ = report.status  # Users' checks run now, and not when the result is first read.
    if options.out:
        report.store(options.out)
    return Result(report)
