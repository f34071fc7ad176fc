"""NVUE's `router policy`: route-maps, and the lists that they match."""

from collections.abc import Iterator

from ..switch import Line
from .settings import Setting
from .tables import Table, block, line, translated, with_options

_MATCHES: Table = {
    "as-path-list": "as-path {}",
    "community-list": "community {}",
    "large-community-list": "large-community {}",
    "ext-community-list": "extcommunity {}",
    "ip-nexthop-len": "ip next-hop prefix-len {}",
    "metric": "metric {}",
    "interface": "interface {}",
    "tag": "tag {}",
    "source-protocol": "source-protocol {}",
    "source-vrf": "source-vrf {}",
    "origin": "origin {}",
    "peer": "peer {}",
    "local-preference": "local-preference {}",
    "evpn-vni": "evpn vni {}",
    "evpn-default-route": "evpn default-route",
    "evpn-route-type": {
        "macip": "evpn route-type macip",
        "imet": "evpn route-type multicast",
        "multicast": "evpn route-type multicast",
        "ip-prefix": "evpn route-type prefix",
        "prefix": "evpn route-type prefix",
        "ead": "evpn route-type ead",
        "es": "evpn route-type es",
    },
}
_FAMILY_MATCHES: Table = {
    "ip-prefix-list": "address prefix-list {}",
    "ip-prefix-len": "address prefix-len {}",
    "ip-nexthop-list": "next-hop prefix-list {}",
    "ip-nexthop": "next-hop address {}",
    "ip-nexthop-type": "next-hop type {}",
}
_SETS: Table = {
    "as-path-prepend last-as": "as-path prepend last-as {}",
    "as-path-exclude": "as-path exclude {}",
    "atomic-aggregate": "atomic-aggregate",
    "community-delete-list": "comm-list {} delete",
    "large-community-delete-list": "large-comm-list {} delete",
    "ext-community-rt": "extcommunity rt {}",
    "ext-community-soo": "extcommunity soo {}",
    "local-preference": "local-preference {}",
    "weight": "weight {}",
    "metric-type": "metric-type {}",
    "origin": "origin {}",
    "tag": "tag {}",
    "ipv6-nexthop-global": "ipv6 next-hop global {}",
    "ipv6-nexthop-local": "ipv6 next-hop local {}",
    "ipv6-nexthop-prefer-global": "ipv6 next-hop prefer-global",
    "source-ip": "src {}",
    "originator-id": "originator-id {}",
    "label-index": "label-index {}",
}
# These take a number or an address, or one of the words in `_WORDS`.
_WORDED_SETS = {"metric": "metric", "ip-nexthop": "ip next-hop", "ext-community-bw": "extcommunity bandwidth"}
_WORDS = {
    "rtt-plus": "+rtt",
    "rtt-minus": "-rtt",
    "peer-addr": "peer-address",
    "multipaths": "num-multipaths",
    "multipaths-non-transitive": "num-multipaths non-transitive",
    "cumulative-non-transitive": "cumulative non-transitive",
}
_COMMUNITY_LISTS = {
    "community-list": ("community-list", {"community": ""}),
    "large-community-list": ("large-community-list", {"large-community": ""}),
    "ext-community-list": ("extcommunity-list", {"ext-community rt": "rt ", "ext-community soo": "soo "}),
}
_LENGTHS: Table = {"min-prefix-len": "ge {}", "max-prefix-len": "le {}"}


def policy_lines(policy: Setting) -> Iterator[Line]:
    for each in policy / "prefix-list":
        yield from _prefix_list(each)
    for each in policy / "as-path-list":
        for rule in each / "rule":
            pattern = _required(rule, "aspath-exp")
            text = f"bgp as-path access-list {each.text} seq {rule.text} {_action(rule).word} {_words(pattern)}"
            yield line(text, pattern)
    for key, (kind, paths) in _COMMUNITY_LISTS.items():
        for each in policy / key:
            yield from _community_list(each, kind, paths)
    for each in policy / "route-map":
        for rule in each / "rule":
            action = _action(rule)
            head = line(f"route-map {each.text} {action.word} {rule.text}", action)
            body = [*_matches(rule / "match", policy), *_sets(rule / "set"), *_exit(action / "exit-policy")]
            yield from block(head, body, even_empty=True)


def _required(rule: Setting, key: str) -> Setting:
    if not (value := (rule / key).choice):
        raise rule.error(f"this rule has no `{key}`")
    return value


def _action(rule: Setting) -> Setting:
    if (action := _required(rule, "action")).word not in ("permit", "deny"):
        raise action.error("write permit or deny")
    return action


def _words(value: Setting) -> str:
    if not value.word.isprintable():
        raise value.error("this must be one line")
    return " ".join(value.word.split())


def _prefix_list(named: Setting) -> Iterator[Line]:
    family = "ipv6" if (named / "type").value.word == "ipv6" else "ip"
    for rule in named / "rule":
        start = f"{family} prefix-list {named.text} seq {rule.text} {_action(rule).word}"
        match, *others = list(rule / "match") or [_required(rule, "match")]
        if others:
            raise others[0].error("a rule of a prefix-list has one prefix; give this one a rule of its own")
        yield with_options(f"{start} {'any' if match.word.lower() == 'any' else match.prefix}", match, _LENGTHS)


def _community_list(named: Setting, kind: str, paths: dict[str, str]) -> Iterator[Line]:
    for rule in named / "rule":
        members = [(start, member) for path, start in paths.items() for member in rule / path]
        if not members:
            raise rule.error("this rule has no community")
        values = " ".join(start + _words(member) for start, member in members)
        style = "expanded" if set(values) & set("^$*+?[(|_\\") else "standard"
        yield line(f"bgp {kind} {style} {named.text} seq {rule.text} {_action(rule).word} {values}", members[0][1])


def _matches(match: Setting, policy: Setting) -> Iterator[Line]:
    listed = (policy / "prefix-list").child((match / "ip-prefix-list").value.word)
    family = (match / "type").value or (listed / "type").value
    is_ipv6 = family.word == "ipv6" or ":" in (match / "ip-nexthop").value.word
    yield from translated(match, _FAMILY_MATCHES, "match ipv6 " if is_ipv6 else "match ip ")
    yield from translated(match, _MATCHES, "match ")


def _sets(sets: Setting) -> Iterator[Line]:
    if path := (sets / "as-path-prepend as").value:
        yield line(f"set as-path prepend {_words(path).replace(',', ' ')}", path)
    for key in ("community", "large-community"):
        if members := sorted(sets / key, key=lambda member: member.word == "additive"):
            yield line(f"set {key} {' '.join(map(_words, members))}", members[0])
    for asn in sets / "aggregator-as":
        yield from (line(f"set aggregator as {asn.text} {each.address}", each) for each in asn / "address")
    for key, text in _WORDED_SETS.items():
        if value := (sets / key).value:
            if value.word in ("metric-plus", "metric-minus"):
                value.is_read = False
            else:
                yield line(f"set {text} {_WORDS.get(value.word, value.text)}", value)
    yield from translated(sets, _SETS, "set ")


def _exit(policy: Setting) -> Iterator[Line]:
    chosen = policy.choice
    if chosen.word == "next-rule":
        yield line("on-match next", chosen)
    elif chosen.word == "rule":
        yield from translated(policy, {"rule": "on-match goto {}"})
    else:
        chosen.is_read = chosen.word == "exit"
