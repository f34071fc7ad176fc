"""Made-up passwords for the files that `generate` writes from switches' configs.

Equal passwords stay equal and different ones stay different, so each session comes up or fails as it would have.
"""

import re
from dataclasses import replace

from ...common.secrets import HIDDEN, hide_secrets, is_remark, is_worth_seeking, secret_start
from ...model.lab import LabSpec
from ...model.scenario import Apply, StepSpec
from ...model.topology import FRR_CONF, NodeFile, NodeSpec

# What FRR's syntax puts before and after a key of OSPF, IS-IS or RIP.
_KEY = re.compile(
    r"(?P<before>(?:\d+ md5|md5|clear|string|key-id \d+ hash-algo \S+ key) )?"
    r"(?P<key>.*?)(?P<after> authenticate snp \S+)?"
)


class StandIns:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def lab(self, lab: LabSpec) -> LabSpec:
        for node in lab.topology.nodes.values():  # A remark may repeat the password of a later line.
            self._node(node)
        nodes = {name: self._node(node) for name, node in lab.topology.nodes.items()}
        scenarios = (replace(each, steps=tuple(map(self._step, each.steps))) for each in lab.scenarios)
        return replace(lab, topology=replace(lab.topology, nodes=nodes), scenarios=tuple(scenarios))

    def config(self, text: str) -> str:
        return "\n".join(map(self._line, text.split("\n")))

    def _line(self, line: str) -> str:
        if is_remark(line):
            return re.sub(r"\S+", self._unless_known, hide_secrets(line))
        if (start := secret_start(line)) is None or not (found := _KEY.fullmatch(" ".join(line[start:].split()))):
            return line
        # OSPF's simple keys have at most eight letters.
        name = self._names.setdefault(found["key"], f"pw{len(self._names) + 1}")
        return f"{line[:start]}{found['before'] or ''}{name}{found['after'] or ''}"

    def _unless_known(self, word: re.Match[str]) -> str:
        return (
            HIDDEN if is_worth_seeking(word[0]) and {word[0], word[0].strip("'\".,;()")} & {*self._names} else word[0]
        )

    def _file(self, file: NodeFile) -> NodeFile:
        text = self.config(file.content.decode(errors="surrogateescape"))
        return replace(file, content=text.encode(errors="surrogateescape"))

    def _node(self, node: NodeSpec) -> NodeSpec:
        files = {path: self._file(file) if path == FRR_CONF else file for path, file in node.files.items()}
        return replace(node, files=files)

    def _step(self, step: StepSpec) -> StepSpec:
        if not isinstance(action := step.action, Apply):
            return step
        return replace(step, action=replace(action, configs={x: self._file(y) for x, y in action.configs.items()}))
