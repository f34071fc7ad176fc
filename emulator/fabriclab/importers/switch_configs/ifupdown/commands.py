"""The shell commands of lines such as `post-up`: which can run in the lab, and how much of the others may be shown."""

import posixpath
import re
import shlex
from itertools import groupby

from ....common.secrets import HIDDEN, hide_secrets

RUN = re.compile(
    r"ip( -[46])? (r|ro|route|ru|rule|a|addr|address|n|neigh|neighbor) (add|append|replace|change|del|delete) .*"
    r"|ip l(ink)? set (?!.*\b(netns|name)\b).*|bridge (fdb|vlan|link) (add|append|replace|del|set) .*"
    r"|(ip6?tables|ebtables) .*|nft (add|insert) .*|sysctl( -[qw]+)*( net[./][^\s=]+=\S+)+"
)
WRITE = re.compile(r"echo (\S+) > /proc/sys/(net/\S+)")
SHELL_SYNTAX = re.compile(r"[$`<>|&()]")

_PROGRAM = re.compile(r"(ip( -[46])? [a-z]+ (add|del|set|replace)|[\w./-]+)(?= |$)")
_FREE_TEXT = re.compile(r" (alias|comment|--comment|--string|--log-prefix) ")


def is_command(key: str) -> bool:
    """This takes in misspellings such as `postup`, whose lines are quoted as errors."""
    key = key.lower().replace("_", "-")
    return bool(re.search(r"^(pre|post)|(up|down)$", key)) and key not in (
        "link-down",
        "bridge-always-up",
        "preferred-lifetime",
    )


def shown(line: str) -> str:
    """An unknown program may take a secret anywhere, with no keyword. So only its name is shown."""
    key, _, text = line.partition(" ")
    commands = [" ".join(words) for words in commands_in(re.sub(r"\$IFACE|\$\{IFACE\}", "IFACE", text))]
    parts = list(map(_shown_command, commands))
    return hide_secrets(line if parts == commands and "#" not in text else f"{key} {'; '.join(parts)}")


def _shown_command(command: str) -> str:
    if WRITE.fullmatch(command):
        return command
    if RUN.fullmatch(command) and not SHELL_SYNTAX.search(command):
        free = _FREE_TEXT.search(command)
        return command[: free.end()] + HIDDEN if free else command
    program = _PROGRAM.match(command)
    return command if program and program[0] == command else f"{program[0]} {HIDDEN}" if program else HIDDEN


def commands_in(text: str) -> list[list[str]]:
    """The words of each command of a line. Other shell syntax stays among the words."""
    lexer = shlex.shlex(re.sub(r" 2?> ?/dev/null( 2>&1)?|\|\| ?(/bin/)?(true|:)$", "", text), None, True, True)
    lexer.whitespace_split = True
    try:
        commands = [[*words] for is_end, words in groupby(lexer, lambda word: word in (";", "&&")) if not is_end]
    except ValueError:
        return [[text]]
    commands = [words[1:] if words[0] == "sudo" and words[1:] else words for words in commands]
    return [[posixpath.basename(w[0]) if re.match(r"(/usr)?/s?bin/", w[0]) else w[0], *w[1:]] for w in commands]
