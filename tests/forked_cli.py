"""Running the command in a process of its own, without paying for its imports each time.

Each run is forked from a server that has already imported the package. To test how the command starts, or to give
it other streams or another environment, use `tests.live.cli`.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from fabriclab.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
# A fork imports the main module again, which is pytest's.
_FORKS.set_forkserver_preload(
    ["pytest", "fabriclab.labfile.load", "fabriclab.cli.app", "fabriclab.api", "fabriclab.render.build"]
)


def _command(words, cwd, environment, files):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["fabriclab", *words]
    main()


def fabriclab(*words, status=0, cwd="."):
    words = list(map(str, words))
    with TemporaryDirectory() as folder:
        files = Path(folder, "stdout"), Path(folder, "stderr")
        process = _FORKS.Process(target=_command, args=(words, Path(cwd).resolve(), dict(os.environ), files))
        process.start()
        process.join(600)
        process.kill()
        done = CompletedProcess(words, process.exitcode, *(file.read_text() for file in files))
    assert done.returncode == status, done.stdout + done.stderr
    return done


def document(*words, **options):
    return json.loads(fabriclab(*words, "--format", "json", **options).stdout)
