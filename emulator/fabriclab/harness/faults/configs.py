"""The frr.conf that each router has now, and changing its config while it runs."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...analysis.frr.config import FrrConfig, Statement, parse_config
from ...analysis.shell import numbered_lines
from ...backends.base import RunningNode
from ...backends.exec_lines import SetupCall, as_copied
from ...backends.frr import rejected_lines
from ...importers.frr_files import appended, loads_all_config, own_origins, runs_vtysh
from ...model.errors import FabriclabError, InputError, Location
from ...model.recording import Problem
from ...model.topology import FRR_CONF, ExecLine, NodeFile, NodeSpec, Topology, origin_at
from ..frr.bgp import penalised_prefixes
from ..frr.counters import CounterReader
from ..frr.daemons import Daemons, vtysh, write_file
from .config_diff import ConfigLine, FrrDefaults, NumberedLine, changes, negated

# A bare `exit` could end the whole script, and vtysh ignores `end`. This block can be entered from any other.
_TO_TOP_LEVEL = ("line vty", "exit")
_SCRIPT = "/tmp/fabriclab-apply.conf"
_L3VNI_SCRIPT = "/tmp/fabriclab-apply-l3vnis.conf"
_L3VNI_DEADLINE_S = 30
_HAS_L3VNI = re.compile(r'"l3vni": *[1-9]')

_NETWORK_COMMAND = re.compile(r"\s*(ip +(-\w+ +)*(a|r|l|n)\w* |bridge |brctl |sysctl )")
# A script may also hold FRR's config, which has `ip address` and `ip route` too.
_SCRIPT_COMMAND = re.compile(r"ip (-\w+ )*\w+ (add|set|replace|change|append) |bridge |brctl |sysctl ")
_FIREWALL_FILE = re.compile(r"\b(nft|ip6?tables)\b|\btype +filter +hook\b|^\*(filter|mangle|raw)$", re.MULTILINE)
_FIREWALL_LINE = re.compile(r"\b(drop|reject|DROP|REJECT)\b|^chain ")
_UNNAMED = NodeFile(b"", FRR_CONF)


class Configs:
    def __init__(self, topology: Topology, nodes: Mapping[str, RunningNode], counters: CounterReader) -> None:
        self._specs, self._nodes, self._counters = dict(topology.nodes), nodes, counters
        self.original = {
            name: first_config(spec, nodes[name])
            for name, spec in topology.nodes.items()
            if "zebra" in nodes[name].daemons()
        }
        self._network_commands = {name: _network_commands(spec, nodes[name]) for name, spec in topology.nodes.items()}
        self._applied: dict[str, tuple[NodeFile, list[Problem]]] = {}

    def follow(self, spec: NodeSpec, lines: tuple[ExecLine, ...]) -> None:
        """A rollout has started the node, or given it other `exec` lines."""
        name, node = spec.name, self._nodes[spec.name]
        self._specs[name] = spec = replace(spec, exec=lines)
        self._network_commands[name] = _network_commands(spec, node)
        if name not in self.original and "zebra" in node.daemons():
            self.original[name] = first_config(spec, node)

    def remove(self, node: str) -> None:
        self.original.pop(node, None)
        self.forget(node)

    def in_force(self, node: str) -> NodeFile:
        return self._applied[node][0] if node in self._applied else self.original[node]

    def parsed(self, node: str) -> FrrConfig:
        return parse_config(_text(self.in_force(node)))

    def problems(self, node: str) -> tuple[Problem, ...]:
        at_boot = self._nodes[node].problems
        if node not in self._applied:
            return tuple(at_boot)
        return (*self._applied[node][1], *(problem for problem in at_boot if problem.kind != "rejected-line"))

    def network_commands(self, node: str) -> tuple[ExecLine, ...]:
        return self._network_commands[node]

    def firewall_lines(self, node: str) -> tuple[ExecLine, ...]:
        spec = self._specs[node]
        in_files = (
            ExecLine(text.strip(), Location(file.source, number))
            for file in spec.files.values()
            if _FIREWALL_FILE.search(_text(file))
            for number, text in enumerate(_text(file).splitlines(), 1)
            if not text.lstrip().startswith("#")
        )
        return tuple(line for line in (*spec.exec, *in_files) if line.location and _FIREWALL_LINE.search(line.command))

    def rejected(self, node: str) -> set[int]:
        """The numbers of the lines of the config in force that FRR has refused."""
        refused = (problem.location for problem in self.problems(node) if problem.kind == "rejected-line")
        return {location.line for location in refused if location and location.line}

    def forget(self, node: str) -> None:
        """Forget the applied config, because the router has booted from the topology's file again."""
        self._applied.pop(node, None)

    def prepare(self, node: str, config: NodeFile) -> "Change":
        """Work out the commands. This is separate from `apply`, so that it does not count in a step's time."""
        old = self.in_force(node)
        defaults = FrrDefaults(lambda: self._running_config(node), self._specs[node].sysctls)
        removals, additions = changes(_text(old), _text(config), self.rejected(node), defaults.restated_by)
        write_file(self._nodes[node], FRR_CONF, config.content)
        return self._write_scripts(node, removals, additions, config)

    def enter(self, node: str, removals: Sequence[NumberedLine], additions: Sequence[NumberedLine]) -> None:
        """Edit the running config only. The caller reads it again to see whether that worked."""
        self._run(node, self._write_scripts(node, removals, additions, self.in_force(node)))

    def _write_scripts(
        self, node: str, removals: Sequence[NumberedLine], additions: Sequence[NumberedLine], config: NodeFile
    ) -> "Change":
        old = self.in_force(node)
        l3vnis, script = Script(config, _L3VNI_SCRIPT), Script(config)
        for change, command in zip(removals, self._negations(node, removals), strict=True):
            refusal = _refusal(node, "it could not be removed", change, old)
            (l3vnis if change.line.is_l3vni else script).add(command, refusal)
        for change in additions:
            script.add(change.line, _refusal(node, "", change, config))
        for each in (l3vnis, script) if l3vnis.text else (script,):
            write_file(self._nodes[node], each.path, each.text.encode())
        return Change(l3vnis, tuple(line.vrf for line, _ in removals if line.is_l3vni), script)

    def apply(self, node: str, change: "Change") -> None:
        with self._counters.changing(node, self.in_force(node), change.rest.config):
            self._applied[node] = change.rest.config, self._run(node, change)

    def _run(self, node: str, change: "Change") -> list[Problem]:
        l3vnis, vrfs, script = change
        problems = l3vnis.problems(self._vtysh(node, l3vnis)) if vrfs else []
        if not problems:
            self._await_no_l3vni(node, vrfs)
        return problems + script.problems(self._vtysh(node, script))

    def require_applicable(self, node: str, config: NodeFile) -> None:
        if _profile(config) != _profile(self.original[node]):
            cause = f"`frr defaults` differs from what {node} started with, and a running router keeps its defaults"
            raise InputError(cause, Location(config.source))

    def _await_no_l3vni(self, node: str, vrfs: Sequence[str]) -> None:
        """bgpd hears from zebra that an L3VNI has gone, and until then refuses to remove the VRF's instance."""
        deadline = time.monotonic() + _L3VNI_DEADLINE_S
        for vrf in vrfs:
            command = f"show bgp vrf {vrf or 'default'} vni json"
            while _HAS_L3VNI.search(vtysh(self._nodes[node], "-c", command)[1]) and time.monotonic() < deadline:
                time.sleep(0.01)

    def _running_config(self, node: str) -> str:
        status, output = vtysh(self._nodes[node], "-c", "show running-config")
        if status:
            raise FabriclabError(f"{node} does not show its running config: {output.strip()}")
        return output

    def _negations(self, node: str, removals: Sequence[NumberedLine]) -> list[ConfigLine]:
        """The `no` form of each removed line. Many must leave out their last words, and a dry run shows which."""
        commands = [line._replace(words=negated(line.words)) for line, _ in removals]
        while commands:
            script = Script(_UNNAMED)
            numbers = [script.add(command, None) for command in commands]
            write_file(self._nodes[node], _SCRIPT, script.text.encode())
            unknown = {problem.location.line for problem in self._vtysh(node, script, "--dryrun") if problem.location}
            shorter = [
                _shortened(each) if number in unknown else each for each, number in zip(commands, numbers, strict=True)
            ]
            if shorter == commands:
                break
            commands = shorter
        return commands

    def _vtysh(self, node: str, script: "Script", *options: str) -> list[Problem]:
        if "mgmtd" in self._nodes[node].daemons():
            options += ("--no-fork",)
        return rejected_lines(node, script.text, script.path, *vtysh(self._nodes[node], "-f", script.path, *options))


class Change(NamedTuple):
    l3vnis: "Script"
    """Removes L3VNIs, and runs first."""
    vrfs: tuple[str, ...]
    """Those that lose their L3VNI."""
    rest: "Script"


class Script:
    """Commands for vtysh, each with the problem that its refusal would mean."""

    def __init__(self, config: NodeFile, path: str = _SCRIPT) -> None:
        self.config, self.path = config, path
        self._lines: list[str] = []
        self._refusals: dict[int, Problem | None] = {}
        self._context: tuple[object, ...] = ()

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self._lines)

    def add(self, line: ConfigLine, refusal: Problem | None) -> int:
        """Add a command, and return its line number in the script."""
        if line.context != self._context:
            self._lines += [*_TO_TOP_LEVEL, *(" ".join(words) for words in line.context)]
        self._lines.append(" ".join(line.words))
        self._context = line.context
        self._refusals[len(self._lines)] = refusal
        return len(self._lines)

    def problems(self, complaints: list[Problem]) -> list[Problem]:
        """Translate vtysh's complaints about this script into problems at lines of the user's file."""
        found = []
        for complaint in complaints:
            number = complaint.location.line if complaint.location else None
            if meant := self._refusals.get(number or 0):
                found.append(replace(meant, cause=f"{meant.cause}: {complaint.cause}".lstrip(": ")))
            else:
                found.append(replace(complaint, location=Location(self.config.source)))
        return found


def _text(config: NodeFile) -> str:
    return config.content.decode(errors="replace")


def _profile(config: NodeFile) -> str:
    lines = parse_config(_text(config)).find("frr", "defaults")
    return lines[-1].words[-1] if lines else "traditional"


def _refusal(node: str, cause: str, change: NumberedLine, config: NodeFile) -> Problem:
    text, location = " ".join(change.line.words), Location(config.source, change.number)
    return Problem("rejected-line", node, cause, text, location, origin=origin_at(config.origins, change.number))


def _shortened(command: ConfigLine) -> ConfigLine:
    shortest = 4 if command.words[1:2] == ("neighbor",) else 2  # `no neighbor X` would remove all of X.
    return command._replace(words=command.words[:-1]) if len(command.words) > shortest else command


def _network_commands(spec: NodeSpec, node: RunningNode) -> tuple[ExecLine, ...]:
    """The `exec` lines that set up the network, and such lines of the scripts that they run."""
    lines: list[ExecLine] = []
    for line in (*spec.exec, *(call.line for call in node.setup_calls)):
        lines.append(line)
        for file in (spec.files[word] for word in line.command.split() if word in spec.files and word != FRR_CONF):
            own = ((number, text) for number, text in numbered_lines(_text(file)) if _SCRIPT_COMMAND.match(text))
            lines += (ExecLine(text, Location(file.source, number)) for number, text in own)
    return tuple(line for line in lines if line.location and _NETWORK_COMMAND.match(line.command))


def _may_configure_frr(call: SetupCall) -> bool:
    return not (call.is_copy or _NETWORK_COMMAND.match(call.line.command))


def first_config(spec: NodeSpec, node: RunningNode) -> NodeFile:
    """The config that a router booted with.

    This is its frr.conf, which `exec` lines may have edited. If they ran vtysh, the running config is appended.
    """
    path = node.root / FRR_CONF.lstrip("/")
    config = spec.files.get(FRR_CONF, NodeFile(b"", FRR_CONF))
    if path.is_file() and not spec.scripts_load_config:
        config = as_copied(replace(config, content=path.read_bytes()), node.setup_calls)
    is_whole = not runs_vtysh(spec.files, spec.exec) or (spec.scripts_load_config and loads_all_config(spec))
    if is_whole and not any(map(_may_configure_frr, node.setup_calls)):
        return config
    status, output = vtysh(node, "-c", "show running-config")
    if status:
        raise FabriclabError(f"{spec.name}: cannot read its running config: {output.strip()}")
    running = output.partition("Current configuration:")[2]
    if node.setup_calls and not config.origins:  # Or the script's lines would be cited past the end of the file.
        config = replace(config, origins=own_origins(config.content, config.source))
    return appended(config, running.encode(), f"the running config of {spec.name}")


class Dampening:
    """Clears flap dampening's penalties, so that no scenario pays for the flaps of an earlier one.

    `clear ip bgp dampening` skips IPv6, and does not work in FRR 10.3. Switching dampening off drops every penalty.
    """

    def __init__(self, routers: Mapping[str, Daemons], configs: Configs) -> None:
        self._routers, self._configs = routers, configs

    def switch_off(self) -> None:
        for router, lines in self._configured():
            vrfs = dict.fromkeys(line.vrf or "" for line in lines)
            penalised = [(vrf, prefix) for vrf in vrfs for prefix in penalised_prefixes(router, vrf)]
            router.configure("bgpd", [each for line in lines for each in (*_context(line), f"no {line.text}")])
            for vrf, prefix in penalised:  # FRR 8 does not choose their best paths again by itself.
                family = "ipv6 unicast " if ":" in prefix else ""
                router.text("bgpd", f"clear bgp {f'vrf {vrf} ' if vrf else ''}{family}prefix {prefix}")

    def switch_on(self) -> None:
        for router, lines in self._configured():
            router.configure("bgpd", [each for line in lines for each in (*_context(line), line.text)])

    def _configured(self) -> Iterator[tuple[Daemons, list[Statement]]]:
        for node in self._configs.original:
            if b"damp" not in self._configs.in_force(node).content or "bgpd" not in self._routers[node].alive():
                continue
            rejected = self._configs.rejected(node)
            statements = (line for each in self._configs.parsed(node).instances.values() for line in each.statements)
            if lines := [line for line in statements if _is_dampening(line) and line.line not in rejected]:
                yield self._routers[node], lines


def _is_dampening(line: Statement) -> bool:
    return line.starts("bgp", "dampening") or (line.starts("neighbor") and line.words[2:3] == ("dampening",))


def _context(line: Statement) -> list[str]:
    return [" ".join(line.block), " ".join(("address-family", *(line.family or ("ipv4", "unicast"))))]
