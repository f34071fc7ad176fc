"""Try mutants outside pytest, and keep them: `python -m tests.soak.mutation FOLDER [PATTERN]`."""

import argparse
import re
import sys
from pathlib import Path

from .mutants import all_mutants
from .trials import is_kept, summary, trials

parser = argparse.ArgumentParser(prog="python -m tests.soak.mutation")
parser.add_argument("folder", type=Path, help="mutants that it already holds are judged again without booting")
parser.add_argument("pattern", nargs="?", default="", help="a regular expression for a mutant's name or its edit")
parser.add_argument("--kept", action="store_true", help="leave out the mutants that the folder lacks")
parser.add_argument("--list", action="store_true", help="only name the mutants")
options = parser.parse_args()

chosen = [each for each in all_mutants() if re.search(options.pattern, str(each))]
if options.kept:
    chosen = [each for each in chosen if is_kept(each, options.folder)]
if not chosen:
    parser.error("no mutant matches")
if options.list:
    print(*sorted(map(str, chosen)), sep="\n")
else:
    tried = []
    for trial in trials(chosen, options.folder):
        tried.append(trial)
        print(f"lost {len(trial.lost):3}  run {trial.run}  diff {trial.diff}  {trial.mutant}", file=sys.stderr)
    print(summary(tried))
