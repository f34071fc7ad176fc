"""The default route that containerlab's management network gives each node, and that nodes lack here."""

import re
from collections.abc import Collection, Iterator, Mapping

from ...model.fabric import NodeKind
from ...model.recording import Problem
from ...model.topology import FRR_CONF, ExecLine, NodeFile, NodeSpec
from ..frr_files import commands_run
from .inheritance import InheritedNode

_ROUTE = rb"\bip +(?:-4 +)?r\w* +"
_DEFAULT = rb" +(?:default|0(?:\.0\.0\.0)?/0)"
_SETS_IT_ASIDE = re.compile(rb"\beth0\b|(?<!-6 )route (?:add default gw|del default)|%b(?!a)\w+%b" % (_ROUTE, _DEFAULT))
_NEEDS_IT = re.compile(rb"%b(?:ch\w*%b|d\w*%b *(?:$|&&|;|2>))" % (_ROUTE, _DEFAULT, _DEFAULT), re.MULTILINE)
_ONLY_DELETES_IT = re.compile(rb"%bd\w*%b *" % (_ROUTE, _DEFAULT))
_ANY_DEFAULT = re.compile(_DEFAULT)
_GIVES_ONE = re.compile(
    rb"%ba\w*%b|0\.0\.0\.0(?:/0| 0\.0\.0\.0)|default-(?:originate|information)" % (_ROUTE, _DEFAULT)
)


def with_stand_in_route(files: dict[str, NodeFile], lines: list[ExecLine]) -> list[ExecLine]:
    """`ip route change default`, or `ip route del default && ...`, would otherwise never set the lab's own."""
    for index, line in enumerate(lines):
        commands = commands_run(files, [line])
        if first := _ANY_DEFAULT.search(commands):
            needed = _NEEDS_IT.search(commands)
            if needed and needed.start() < first.start() and not _ONLY_DELETES_IT.fullmatch(commands):
                return [*lines[:index], ExecLine("ip route add unreachable default", line.location), *lines[index:]]
            break
    return lines


def keepers(nodes: Mapping[str, InheritedNode], specs: Collection[NodeSpec]) -> Iterator[Problem]:
    """In a lab with default routes of its own, the nodes on which the management network's would stay."""
    commands = {spec.name: commands_run(spec.files, spec.exec) for spec in specs}
    configs = (spec.files[FRR_CONF].content for spec in specs if FRR_CONF in spec.files)
    managed = [
        spec.name
        for spec in specs
        if nodes[spec.name].single("network_mode").text != "none"
        and ":containerlab-" not in (spec.image or "")  # FRR's images for containerlab remove the route.
        and spec.kind is not NodeKind.BRIDGE
        and not _SETS_IT_ASIDE.search(commands[spec.name])
    ]
    if managed and any(map(_GIVES_ONE.search, (*commands.values(), *configs))):
        for name in managed:
            cause = "nothing removes the default route that containerlab gives it on eth0"
            yield Problem("management-route", name, cause, location=nodes[name].place.location)
