"""Measure fabriclab against its targets. The status is 1 if one is missed, and 2 if a benchmark could not run."""

import argparse
import compileall
import os
import platform
import re
import sys
from functools import partial
from pathlib import Path

import fabriclab
from fabriclab.model.errors import FabriclabError

from . import analysis, commands, cycle, deploy, largest, lossless, runs, sweep, tenants, why
from .measuring import Row, output_of

BENCHMARKS = {
    "deploy": deploy.rows,
    **{name: partial(deploy.peer_rows, name) for name in deploy.PEERS},
    "cycle": cycle.rows,
    "bag": runs.bag_rows,
    "commands": commands.rows,
    "analysis": analysis.rows,
    "lossless": lossless.rows,
    "tenants": tenants.rows,
    "sweep": sweep.rows,
    "why": why.rows,
    "deploy-248": deploy.large_rows,
    "largest": largest.rows,
    "cores": largest.core_rows,
    "prometheus": runs.prometheus_rows,
}
ON_REQUEST = ("largest", "cores", "prometheus")


def amount(value: float, unit: str) -> str:
    return f"{value:.{0 if value >= 100 or not unit else 1 if value >= 10 else 2}f} {unit}".strip()


def cells(row: Row) -> list[str]:
    target = "" if row.target is None else f"{row.target:g}" if row.reference else "0"
    if row.value is None:
        return [row.measure, "", row.against, "", target, "not run"]
    against = f"{row.against}: {amount(row.reference, row.unit)}" if row.against else ""
    ratio = f"{row.value / row.reference:.2f}" if row.against and row.reference else ""
    verdict = "" if row.target is None else "**missed**" if row.missed else "met"
    return [row.measure, amount(row.value, row.unit), against, ratio, target, verdict]


def show(row: Row) -> None:
    print(f"| {' | '.join(cells(row))} |", flush=True)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    frr = output_of("/usr/lib/frr/zebra", "-v").split()[2]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {platform.release()}, FRR {frr}, Python {platform.python_version()}; load {os.getloadavg()[0]:.1f}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"all, or any of: {' '.join(BENCHMARKS)}")
    asked = parser.parse_args().rows
    if unknown := set(asked) - {"all", *BENCHMARKS}:
        parser.error(f"there is no benchmark called {min(unknown)}; choose from all, {', '.join(BENCHMARKS)}")
    chosen = BENCHMARKS if "all" in asked else asked or [name for name in BENCHMARKS if name not in ON_REQUEST]
    compileall.compile_dir(Path(fabriclab.__file__).parent, quiet=2)  # As pip does for an installed copy.
    print(f"{machine()}\n\n| Measure | fabriclab | Against | Ratio | At most | |\n|---|--:|---|--:|--:|---|")
    status = 0
    for name in chosen:
        try:
            for row in BENCHMARKS[name]():
                show(row)
                status = max(status, row.missed)
        except (RuntimeError, FabriclabError) as error:
            print(error, file=sys.stderr)
            show(Row(name, None, "", "it failed", target=None))
            status = 2
    for name in () if asked else ON_REQUEST:
        show(Row(name, None, "", f"ask for it with ROWS={name}", target=None))
    return status


if __name__ == "__main__":
    sys.exit(main())
