"""Running the command as a user does."""

import json
import subprocess
import sys

from typer.testing import CliRunner

from fabriclab.cli.app import app

COMMAND = [sys.executable, "-m", "fabriclab"]


def fabriclab(*words, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def document(*words, **options):
    return json.loads(fabriclab(*words, "--format", "json", **options).stdout)


def invoke(*words, status=0):
    """The JSON of a verb, run in this process to save a second of imports."""
    done = CliRunner().invoke(app, [*map(str, words), "--format", "json"], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return json.loads(done.stdout)


def on(frr):
    return ("--frr", frr) if frr else ()


def checks_of(part):
    """Of a scenario or a step, by name."""
    return {check["name"]: check for check in part["checks"]}


def findings_of(part):
    return [finding for check in part["checks"] for finding in check["findings"]]
