"""The commands in an `exec` line or a shell script, as far as they can be told without running it."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

Words = tuple[str, ...]

SHELLS = ("sh", "bash", "ash", "dash")
_PREFIXES = re.compile(r"sudo|env|exec|nohup|command|busybox|if|then|else|elif|while|until|do|[!{]|\w+=.*", re.DOTALL)
_COMMAND = re.compile(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()]*\)|[<>]&|&>|[^;&|()\n])+""", re.DOTALL)


def words_of(command: str) -> Words:
    """From the program on: without `sudo`, assignments and the shell's keywords."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    while words and _PREFIXES.fullmatch(words[0]):
        del words[0]
    return tuple(words)


def program_of(words: Sequence[str]) -> str:
    return posixpath.basename(words[0]) if words else ""


def commands_in(script: str) -> list[str]:
    """Each simple command, as it is written."""
    text = re.sub(r"(?m)(?:^|[ \t])#[^'\"\n]*$|^[ \t]*#.*", "", script).replace("\\\n", " ")
    return [" ".join(command.split()) for command in _COMMAND.findall(text) if words_of(command)]


def shell_operand(words: Sequence[str]) -> tuple[str, bool] | None:
    """What a shell is told to run, and whether that is a script's text and not its path."""
    if program_of(words) not in SHELLS:
        return None
    inline = False
    for previous, word in pairwise(words):
        if word.startswith("-"):
            inline |= not word.startswith("--") and "c" in word
        elif not re.fullmatch(r"-\w*o", previous):
            return word, inline
    return None
