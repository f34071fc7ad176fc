"""Firewall rules for a `Net`, written as keywords: `rule("drop", daddr="10.2.0.0/24", protocol="!6")`."""

from dataclasses import replace

from fabriclab.model.firewall import Chain, FirewallRule, FirewallTable, Match, Ruleset


def rule(action, **matches):
    """A value is a list with commas, and is negated by `!`. A `_` in a key is a space."""
    verb, _, target = action.partition(" ")
    listed = (
        Match.of(key.replace("_", " "), *str(value).lstrip("!").split(","), negated=str(value).startswith("!"))
        for key, value in matches.items()
    )
    return FirewallRule(0, tuple(listed), verb, target)


def tcp(action, **matches):
    return rule(action, protocol=6, **matches)


def udp(action, **matches):
    return rule(action, protocol=17, **matches)


def chain(name, *rules, **fields):
    return Chain(name, tuple(replace(each, position=number) for number, each in enumerate(rules, 1)), **fields)


def guard(net, node, hook, *rules, family="inet", chains=(), bridged=(), **fields):
    """Add a table `guard` with one base chain, which is named after its hook."""
    table = FirewallTable(family, "guard", (chain(hook, *rules, hook=hook, **fields), *chains))
    before = net.kernel_fields[node].get("firewall") or Ruleset()
    return net.kernel(node, firewall=Ruleset((*before.tables, table), bridged))


ESTABLISHED = rule("accept", ct_state="established,related")
ACL = (ESTABLISHED, tcp("accept", dport=179), rule("accept", protocol="1,58"))
"""With `policy="drop"` on `input`, the usual protection of a control plane."""
