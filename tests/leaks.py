"""Searching what a command has stored."""

import base64
import gzip
import re


def everything_in(folder):
    """The text of every file, unpacked, with the configs that a recording holds in base64."""
    texts = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        texts += [data, *map(base64.urlsafe_b64decode, re.findall(rb'"content":"([^"]*)"', data))]
    return b"\n".join(texts).decode()


def has_controls(text):
    """Plain, or escaped as in JSON or HTML."""
    return bool(re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|\\u00[01][0-9a-f]|\\u202e|&#(27|7|13);", text))


def reports_in(folder):
    names = "result.json", "junit.xml", "summary.md", "report.html"
    return "\n".join((folder / name).read_bytes().decode() for name in names)
