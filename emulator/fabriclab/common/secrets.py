"""Finds and hides the passwords and keys in a line of a config, a command or a log.

FRR accepts any abbreviation of a keyword, and a line that it rejects can still hold a real password. So this does not
parse valid lines. It hides everything after a word that looks like the keyword of a secret.
"""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from hashlib import scrypt

HIDDEN = "(hidden)"
KEY_VARIABLE = "FABRICLAB_SECRET_KEY"

_MARK = re.compile(r"\(hidden(?::[0-9a-f]{4})?\)")
_WORD = re.compile(r"""\\[nt]|([^\s'"`=:;\\]+)""")
_LETTERED_WORD = re.compile(r"[A-Za-z][\w-]*")
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)(\1(?!\w)|$)""", re.MULTILINE)
# A login, whose secret has no keyword: in a URL, for curl, or for an RPKI cache over SSH.
_LOGIN = re.compile(
    r"://[^\s/:@]+:(?=\S*@)| (?:-u *|--user[ =])[^\s/:@]+:|rpki +cache +(?:ssh +)?\S+ +\d+ +(?! |source |pref)"
)
_COMMAND_END = re.compile(r"""['"](?:\s|$)|\s[;&|>]|;\s""")
_NEXT_COMMAND = re.compile(r";|&&|\|\|")
# The command after `TOKEN=value` decides whether a failed line matters, so it must stay.
_VARIABLE = re.compile(r"(?<![\w-])[A-Z_][A-Z\d_]*=$")
_VALUE = re.compile(rf"""(?:{_MARK.pattern}|[^\s;'"\\`$()]+|'[^']*'|"[^"\\]*")(?=;?\s)""")
ADDRESS = re.compile(r"(\d+(\.\d+){3}|[\da-f:]*::[\da-f:]*)(/\d+)?")

_KEYWORD = re.compile(
    r"(.*[-_.])?(pass(phrase|code)?|pwd?|secrets?|key|token|psk|cak|md5|credentials?|enc|aead)"
    r"|.*passw(or)?ds?|sshpass|r[ow]community6?|snmp[-_].*|createuser|tcp-m(d.*)?|(area|domain)-p.*|key-?s.*|key-"
)
_MISSPELT = ("password", "secret", "key-string", "authentication", "authentication-key", "area-password")
_JOINED = re.compile(r"(password|key-string)(?![-_])(?=.{3})")
# These choose a method, or name something that holds the secret.
_METHODS = re.compile(
    r"""(\s+(key-?chain\s+\S+|message-digest|null|mode|md5|text|auth-length|rfc|old-ripd|hmac-sha-256|eigrp\s+\d+
    |algorithm|meticulous|tx|rx|[\d.]+\.\d+))*\s*""",
    re.VERBOSE,
)
# After these comes a name, and a route-map may well be called `pass`.
_NAMING = re.compile(
    r".*-(map|list|group|name)|(key-?)?chain|neighbor|hostname|interface|vrf|view|standard|expanded|prefix|profile"
    r"|call|dev|alias|to"
)
_WITHOUT_SECRETS = re.compile(
    r"\s*(no\s+)?(match|set|route-map|router|debug|(ip|ipv6) (route|router|prefix-list)|key (chain|\d+\s*$))\b"
)
# These may follow a secret on its line. Hiding them elsewhere would change what a command is taken to do.
_COMMON = {
    *("md5", "clear", "string", "key", "key-id", "hash-algo", "authenticate", "snp", "validate", "zebra", "auth"),
    *("vtysh", "sysctl", "bridge", "iptables", "nft", "bash", "sudo", "route", "addr", "link", "add", "set", "dev"),
    *("via", "default", "vrf", "host", "version", "docker", "exec"),
}
_SHORTEST_SOUGHT = 3


def hide_secrets(text: str, *, comparable: bool = False) -> str:
    """Hides secrets without changing line numbers. With `comparable`, each secret is replaced by its fingerprint."""
    if not any(map(_is_suspect, set(_LETTERED_WORD.findall(text)))) and not _LOGIN.search(text):
        return text
    return "\n".join(_hide_line(line, comparable) for line in text.split("\n"))


def hide_quoted(message: str) -> str:
    """Hides secrets in one of our own messages, where only the quoted parts come from the user."""
    return _QUOTED.sub(lambda quote: quote[1] + hide_secrets(quote[2]) + quote[3], message)


def secrets_in(text: str) -> Iterator[str]:
    """The secrets in the text, so that they can be found when a program repeats one without its keyword."""
    if hide_secrets(text) == text:
        return
    for line in text.split("\n"):
        if not is_remark(line) and (start := secret_start(line)) is not None:
            end = _secret_end(line, start)
            rest = line[start:end]
            for word in (*rest.split()[:1], *_COMMAND_END.split(rest)[0].split()):
                yield from filter(is_worth_seeking, {word, word.strip("'\";")})
            yield from secrets_in(line[end:])


def is_worth_seeking(word: str) -> bool:
    return len(word) >= _SHORTEST_SOUGHT and not (word in _COMMON or has_hidden(word) or ADDRESS.fullmatch(word))


def is_remark(line: str) -> bool:
    words = line.split(maxsplit=3)
    return bool(words) and (words[0][0] in "!#" or "description" in (words[0], *words[2:3]))


def has_hidden(text: str) -> bool:
    return bool(_MARK.search(text))


def without_fingerprints(text: str) -> str:
    return _MARK.sub(HIDDEN, text)


def fingerprinted(secret: str) -> str:
    """A short hash that replaces a secret in a stored file, so that two runs can be compared.

    Anyone who can compare hashes can also test guesses. The hash has only 16 bits, so one wrong guess in 65,536 also
    matches, and a search cannot single out the secret. If the environment sets a key, guesses cannot be tested without
    it.
    """
    return _fingerprinted(" ".join(secret.split()), os.environ.get(KEY_VARIABLE, ""))


@cache
def _fingerprinted(secret: str, key: str) -> str:
    data, salt = (text.encode(errors="surrogatepass") for text in (secret, f"fabriclab secret {key}"))
    return f"(hidden:{scrypt(data, salt=salt, n=2**11, r=8, p=1, dklen=2).hex()})"


def _hide_line(line: str, comparable: bool) -> str:
    if (start := secret_start(line)) is None:
        return line
    end = _secret_end(line, start)
    secret = line[start:end]
    if _MARK.fullmatch(secret.strip()):
        mark = secret if comparable else without_fingerprints(secret)
    else:
        mark = fingerprinted(secret) if comparable and not is_remark(line) else HIDDEN
    return line[:start] + mark + _hide_line(line[end:], comparable)


def _secret_end(line: str, start: int) -> int:
    value = _VALUE.match(line, start) if _VARIABLE.search(line, 0, start) and not is_remark(line) else None
    return value.end() if value else len(line)


@lru_cache(maxsize=2**16)
def secret_start(line: str) -> int | None:
    """Where the part of the line that must be hidden begins."""
    if _WITHOUT_SECRETS.match(line) and not _NEXT_COMMAND.search(line):
        return None
    return min((*_starts(line), *(login.end() for login in _LOGIN.finditer(line))), default=None)


def _starts(line: str) -> Iterator[int]:
    words = [match for match in _WORD.finditer(line) if match[1]]
    names = ["", *(match[0].lower() for match in words), "", ""]
    for index, match in enumerate(words):
        before, word, *after = names[index : index + 4]
        rest = line[match.end() :]
        if word.endswith("chpasswd") and index:
            yield words[1].start()  # Its input, with the password, comes earlier in the line.
        if _NAMING.fullmatch(before) and word != "password":  # Before `password`, the name was forgotten.
            continue
        if joined := _JOINED.match(word):
            yield match.start() + joined.end()
        elif _is_authentication(word, before):
            if _METHODS.fullmatch(rest):
                return
            yield _after(line, match.end())
        elif rest.strip(" \t\r'\"`;:=") and (_is_keyword(word) or _is_shortened(word, after)):
            yield _after(line, match.end())


def _after(line: str, end: int) -> int:
    return len(line) - len(line[end:].lstrip(" \t=:"))


def _is_authentication(word: str, before: str) -> bool:
    """The word introduces either a method or a secret."""
    if word == "a":
        return before in ("ospf", "ospf6", "rip", "nhrp") or before.replace(".", "").isdecimal()
    return "authentication".startswith(word)


def _is_shortened(word: str, after: list[str]) -> bool:
    """Whether the word is a keyword abbreviated so far that only the following words identify it."""
    if "message-digest-key".startswith(word) and after[0].isdecimal():
        return after[1] in ("m", "md", "md5")
    is_isis = "area-password".startswith(word) or "domain-password".startswith(word)
    return is_isis and bool(after[1]) and ("clear".startswith(after[0]) or "md5".startswith(after[0]))


@lru_cache(maxsize=2**16)
def _is_keyword(word: str) -> bool:
    word = word.removeprefix("--")
    if not word or word in ("password-encryption", "nopassword"):
        return False
    if "password".startswith(word) or ("authentication-key".startswith(word) and word != "a"):
        return True
    return bool(_KEYWORD.fullmatch(word) or get_close_matches(word, _MISSPELT, 1, 0.75))


@lru_cache(maxsize=2**16)
def _is_suspect(word: str) -> bool:
    """A quick first test. Most configs have no suspect word, and are not examined line by line."""
    word = word.lower()
    escaped = word[1:] if word[0] in "nt" else ""  # After a backslash.
    is_abbreviation = word in ("c", "cl", "cle", "clea", "clear", "a", "m", "md")
    return is_abbreviation or bool(_JOINED.match(word)) or _is_keyword(word) or _is_keyword(escaped)
