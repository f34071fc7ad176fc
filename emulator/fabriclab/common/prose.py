"""Hides secrets in a sentence, where a word such as `password` is often followed by no secret at all.

A sentence can put a secret anywhere after the keyword. So only the words that are known to be harmless are shown there.
"""

import re
from collections.abc import Collection

from .secrets import ADDRESS, HIDDEN, hide_secrets, secret_start

# None of these may be a likely password, as `default`, `secret` and `test` are.
_PLAIN_TEXT = """
    a about above accept accepted accepts add added address addresses advertise advertised advertises after again
    aggregate all also although an and another any anyone are as at bad be because been before below between bfd bgp
    both but by can cannot carries carry change changed characters check checked config configs configure configured
    could did differ different differs digits do does down each ebgp either empty end ends every exist exists expected
    expired facing fail failed fails few fewer filter filters for found from group had has have hop hops host hosts
    ibgp if in instead interface interfaces into invalid ipv4 ipv6 is isis it its lack lacks leaf least leaves length
    less letters like line link links list long longer lost made many match matches may mismatch missing more most
    must need needed needs neighbor neighbors neighbour neighbours neither never new next no node nodes none nor not now
    of off old on one only or ospf other others our out over path paths peer peers per policy port ports prefix prefixes
    present rack racks reach reached remove require required requires rotate rotated route router routers routes rule
    same see sends sent session sessions set shared short shorter should side sides since so spine spines still such
    switch than that the their them then there these they this those three through to too toward towards traffic two
    under unknown unset until up uplink uplinks use used uses using via was weak were when where whether which while
    will with within without would wrong yet you your
"""
_PLAIN = frozenset(_PLAIN_TEXT.split())
_WORD = re.compile(r"""(['"`(]*)(\S+?)(['"`),.;:]*)(?!\S)""")
_SMALL_NUMBER = re.compile(r"\d\d?")
_HIDDEN_RUN = re.compile(rf"{re.escape(HIDDEN)}(\s+{re.escape(HIDDEN)})+")
# A config has a blank after the keyword, and a sentence may go on with a comma.
_CLAUSE_END = re.compile(r"""['"`)]*[,.;](\s|$)""")


def hide_in_prose(text: str, names: Collection[str]) -> str:
    """`names` are further harmless words, such as those of nodes and interfaces."""
    return "\n".join(_hide_line(line, names) for line in text.split("\n"))


def _hide_line(line: str, names: Collection[str]) -> str:
    if hide_secrets(line) == line or (start := secret_start(line)) is None:
        return line
    said, rest = line[:start], line[start:]
    first, end = _WORD.match(rest), _CLAUSE_END.match(rest)
    if not (end or (first and not first[1] and first[2] in _PLAIN)):
        return said + HIDDEN  # It reads as a config line.
    kept = end.end() if end else 0

    def shown(word: re.Match[str]) -> str:
        return word[0] if _is_harmless(word[2], names) else HIDDEN

    return said + rest[:kept] + _HIDDEN_RUN.sub(HIDDEN, _WORD.sub(shown, rest[kept:]))


def _is_harmless(word: str, names: Collection[str]) -> bool:
    return word.lower() in _PLAIN or word in names or bool(ADDRESS.fullmatch(word) or _SMALL_NUMBER.fullmatch(word))
