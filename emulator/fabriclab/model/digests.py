"""Fingerprints of what a lab is made of, so that a report can be tied to its inputs."""

from hashlib import sha256

from .codec import encode
from .lab import Lab
from .recording import Recording
from .redaction import Redactor
from .secrets import has_hidden

_WHOLE = "the whole lab"
_REDACTED = ", without its secrets"


def input_digests(lab: Lab) -> dict[str, str]:
    """The first entry covers the whole lab as it was read. A node's file has the digest that `sha256sum` gives.

    With the other lines of a file at hand, its digest would confirm a guessed password. So secrets are hidden first.
    """
    redacted = Redactor(lab).lab(lab)
    files = {
        file.source + ("" if file == lab.topology.nodes[name].files[path] else _REDACTED): file.content
        for name, node in redacted.topology.nodes.items()
        for path, file in node.files.items()
    }
    contents = {_WHOLE + _REDACTED: encode(redacted), **dict(sorted(files.items()))}
    return {name: sha256(content).hexdigest() for name, content in contents.items()}


def safe_inputs(recording: Recording) -> dict[str, str]:
    """None of the digests that a stored run took with its secrets in place."""
    if _WHOLE not in recording.inputs:
        return recording.inputs
    records = recording.baseline, *(record for each in recording.scenarios for record in each.steps)
    states = [state for record in records for state in record.snapshot.nodes.values()]
    texts = {state.router.config for state in states if state.router}
    texts.update(problem.text for state in states for problem in state.problems)
    return {} if any(map(has_hidden, texts)) else recording.inputs
