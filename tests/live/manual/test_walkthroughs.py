"""The manual's files are written, and its commands run, as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

DOCS = Path(__file__).parents[3] / "docs"
TASKS = DOCS / "tasks"
# The commands of ci.md are the tutorial's last two, and lossless.md starts from the reader's own files.
PAGES = [
    *sorted(DOCS.glob("tutorial*.md")),
    *(page for page in sorted(TASKS.glob("*.md")) if page.stem not in ("ci", "lossless", "own-checks")),
]
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def shell(script, folder, programs=Path(sys.executable).parent):
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)


def squeezed(text):
    return " ".join(text.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_end_and_print_as_the_page_says(page, tmp_path):
    """A block under a file's name is that file, `sh` is run, and `text` is a part of what the last `sh` printed."""
    blocks, printed = BLOCK.findall(page.read_text()), ""
    assert {"sh", "text"} <= {language for _, language, _ in blocks}
    try:
        for name, language, text in blocks:
            if name:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
            elif language == "sh":
                printed = "".join(run_line(line, tmp_path) for line in text.splitlines())
            elif language == "text":
                assert [line for line in text.splitlines() if squeezed(line) not in squeezed(printed)] == [], printed
    finally:
        if page.stem == "live-lab":
            shell("fabriclab destroy lab.yml", tmp_path)


def run_line(line, folder):
    done, status = shell(line, folder), re.search(r"# exits (\d)", line)
    assert done.returncode == (int(status[1]) if status else 0), line + done.stdout + done.stderr
    return done.stdout


def test_the_python_examples_run(tmp_path):
    test, shared, live, stored = (text for _, _, text in BLOCK.findall((DOCS / "reference/python.md").read_text()))
    for name, text in {"test_example": test, "test_shared": shared, "live": live, "stored": stored}.items():
        (tmp_path / f"{name}.py").write_text(text)
    assert "3 passed" in run_line("pytest test_example.py test_shared.py", tmp_path)
    assert "partition " in run_line("python live.py", tmp_path)
    assert "'spine1'" in run_line("python stored.py", tmp_path)


def job_scripts(name):
    """Each runs in a shell of its own."""
    job = yaml.safe_load((TASKS / name).read_text())
    if name == "gitlab-ci.yml":
        return ["\n".join(job["routing"]["before_script"] + job["routing"]["script"])]
    return [step["run"] for step in job["jobs"]["routing"]["steps"] if "run" in step and "if" not in step]


# In place of every program that a job calls, so that nothing is installed and no setting is changed.
STAND_IN = """#!/bin/sh
line="$(basename "$0") $*"
echo "$line" >>calls
case "$line" in
sudo*) exec "$@" ;;
id*) echo 1000 ;;
sysctl*userns=0*) rm -f restricted ;;
fabriclab*) [ ! -e restricted ] && [ ! -e "$1-fails" ] ;;
esac
"""


@pytest.mark.parametrize("trouble", ["none", "restricted", "run-fails", "diff-fails"])
@pytest.mark.parametrize("job", ["github-actions.yml", "gitlab-ci.yml"])
def test_a_job_runs_both_commands_on_any_runner_and_fails_with_either(job, trouble, tmp_path):
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)
    for name in ("sudo", "id", "apt-get", "python3", "pip", "sysctl", "fabriclab"):
        (programs / name).write_text(STAND_IN)
        (programs / name).chmod(0o755)
    (tmp_path / trouble).touch()
    passed = all(shell(script, tmp_path, programs).returncode == 0 for script in job_scripts(job))
    calls = (tmp_path / "calls").read_text()
    assert passed == (not trouble.endswith("fails"))
    assert ("sudo sysctl" in calls) == (trouble == "restricted")
    commands = calls.splitlines()[-2:]
    assert "\n".join(["```sh", *commands, "```"]) in (TASKS / "ci.md").read_text()
    assert all(f"```sh\n{command} " in (DOCS / "tutorial.md").read_text() for command in commands)
