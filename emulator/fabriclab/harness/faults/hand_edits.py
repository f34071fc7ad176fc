"""Undoing what was typed into vtysh, by comparing each daemon's running config with the one at the baseline."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...backends.base import RunningNode
from ...common.forks import spread
from ...model.topology import FRR_CONF
from ..frr.bgp import read_instances
from ..frr.daemons import Daemons, NoAnswer, remove_files, write_file
from .config_diff import NumberedLine, changes
from .configs import Configs

_FOLDER = "/etc/frr"
_SAVED_FILES = (".conf", ".conf.sav")
_PASSES = 2  # Removing a line can take another along, or bring a default back.

_Changes = tuple[list[NumberedLine], list[NumberedLine]]


@dataclass(frozen=True)
class _Original:
    running: dict[str, str]
    """By daemon."""
    files: dict[str, bytes]


class HandEdits:
    def __init__(self, nodes: Mapping[str, RunningNode], routers: Mapping[str, Daemons], configs: Configs) -> None:
        self._nodes, self._routers, self._configs = nodes, routers, configs
        self._originals: dict[str, _Original] = {}
        self._entered: set[str] = set()

    def remember(self, nodes: Sequence[str]) -> None:
        found = zip(nodes, spread(self._original, nodes), strict=True)
        self._originals |= {node: original for node, original in found if original}

    def _original(self, node: str) -> _Original | None:
        with suppress(NoAnswer):  # The first step that looks at the router reports it.
            return _Original(self._running(node), self._files(node))
        return None

    def enter(self, node: str) -> None:
        """A user runs a command in the node. It is never forgotten, since a shell may outlast a restore."""
        self._entered.add(node)

    @property
    def suspects(self) -> list[str]:
        return sorted(self._entered & self._originals.keys())

    def is_edited(self, node: str) -> bool:
        return any(self._changes(node)) or bool(self._edited_files(node))

    def undo(self, node: str) -> bool:
        """Return whether that worked. FRR cannot take every line back while it runs."""
        original, edited = self._originals[node], self._edited_files(node)
        for path in edited & original.files.keys():
            write_file(self._nodes[node], path, original.files[path])
        remove_files(self._nodes[node], sorted(edited - original.files.keys()))
        if self._has_silenced_a_port(node):
            return False
        for _ in range(_PASSES):
            if not any(found := self._changes(node)):
                return True
            self._configs.enter(node, *found)
            self._refresh_routes(node)
        return not any(self._changes(node))

    def _has_silenced_a_port(self, node: str) -> bool:
        """After `shutdown`, zebra 10.3 never sends router advertisements there again. Unnumbered BGP needs them."""
        lines = (line for line, _ in self._changes(node)[0] if line.context and line.context[0][0] == "interface")
        return "mgmtd" in self._routers[node].alive() and any(line.words == ("shutdown",) for line in lines)

    def _refresh_routes(self, node: str) -> None:
        """An edited inbound list does not act on the routes that were received before."""
        router = self._routers[node]
        for vrf in ("", *read_instances(router)) if "bgpd" in router.alive() else ():
            for way in ("in", "out"):
                router.text("bgpd", f"clear bgp {f'vrf {vrf} ' if vrf else ''}* soft {way}")

    def _changes(self, node: str) -> _Changes:
        """Each daemon is compared alone, as `vtysh -d` edits only one copy of a route-map."""
        removals, additions, wanted = [], [], self._originals[node].running
        for daemon, text in self._running(node).items():
            if text != wanted.get(daemon, text):
                gone, back = changes(text, wanted[daemon], (), lambda _: False)
                removals += gone
                additions += back
        return [*{each.line: each for each in removals}.values()], additions

    def _running(self, node: str) -> dict[str, str]:
        """Without the dampening that the config asks for, which a restore switches off and on by itself."""
        router, is_damped = self._routers[node], b"damp" in self._configs.original[node].content
        texts = {daemon: router.running_config(daemon) for daemon in sorted(router.alive() - {"exabgp"})}
        if is_damped and "bgpd" in texts:
            texts["bgpd"] = "\n".join(line for line in texts["bgpd"].split("\n") if "dampening" not in line.split())
        return texts

    def _files(self, node: str) -> dict[str, bytes]:
        """Those that `write memory` writes."""
        found = (self._nodes[node].root / _FOLDER.lstrip("/")).glob("*")
        saved = (each for each in found if each.name.endswith(_SAVED_FILES) and not each.is_symlink())
        return {f"{_FOLDER}/{each.name}": each.read_bytes() for each in saved if each.is_file()}

    def _edited_files(self, node: str) -> set[str]:
        original, now = self._originals[node].files, self._files(node)
        edited = {path for path in original.keys() | now.keys() if original.get(path) != now.get(path)}
        # Undoing an applied config writes this.
        return edited - {FRR_CONF} if now.get(FRR_CONF) == self._configs.original[node].content else edited
