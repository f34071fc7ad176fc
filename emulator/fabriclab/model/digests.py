"""Fingerprints of what a lab is made of, so that a report can be tied to its inputs."""

from hashlib import sha256

from .codec import encode
from .lab import Lab


def input_digests(lab: Lab) -> dict[str, str]:
    """A node's file has the digest that `sha256sum` gives. The first entry covers the whole lab as it was read."""
    files = {file.source: file.content for node in lab.topology.nodes.values() for file in node.files.values()}
    contents = {"the whole lab": encode(lab), **dict(sorted(files.items()))}
    return {name: sha256(content).hexdigest() for name, content in contents.items()}
