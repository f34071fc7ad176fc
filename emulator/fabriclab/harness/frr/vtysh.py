"""Configuring a router through vtysh, which knows which daemon each line is for."""

import subprocess

from ...backends.base import RunningNode
from ...model.errors import FabriclabError

_TIMEOUT_S = 120


def vtysh(node: RunningNode, *arguments: str) -> tuple[int, str]:
    """Its status, and both of its streams in the order written."""
    return _run(node, ["vtysh", *arguments], b"")


def write_file(node: RunningNode, path: str, content: bytes) -> None:
    """From inside the node, where a symbolic link means what it should."""
    status, output = _run(node, ["sh", "-c", 'cat >"$0"', path], content)
    if status:
        raise FabriclabError(f"cannot write a router's {path}: {output.strip()}")


def _run(node: RunningNode, words: list[str], data: bytes) -> tuple[int, str]:
    try:
        done = subprocess.run(
            node.command(words), input=data, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise FabriclabError(f"{words[0]} did not end within {_TIMEOUT_S} s") from None
    return done.returncode, done.stdout.decode(errors="replace")
