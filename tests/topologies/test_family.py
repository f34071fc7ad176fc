import importlib
import re
import sys
from pathlib import Path

import pytest

from fabriclab import api
from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import FabriclabError
from fabriclab.topologies.family import installed_families, load_family

MANUAL = Path(__file__).parents[2] / "docs/reference/fabrics.md"
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the manual's example of a family, under the given entry point."""

    def install(entry_point, source=EXAMPLE):
        (tmp_path / "ring_fabric.py").write_text(source)
        metadata = tmp_path / "ring_fabric-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: ring-fabric\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[fabriclab.families]\n{entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("ring_fabric", None)


def ring(tmp_path):
    lab_file = tmp_path / "lab.yml"
    lab_file.write_text("version: 1\nname: five\nfabric: {kind: ring, nodes: 5}\n")
    return load_lab(str(lab_file))


def test_another_package_adds_a_family_with_public_names_alone(install, tmp_path):
    assert set(re.findall(r"(?:from|import) (fabriclab\S*)", EXAMPLE)) == {"fabriclab.api"}
    install("ring = ring_fabric:FAMILY")
    intent = ring(tmp_path).intent
    assert [endpoint.name for endpoint in intent.endpoints] == ["r1", "r2", "r3", "r4", "r5"]
    assert len(intent.fabric.links) == 5


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        ("bag = ring_fabric:FAMILY", "two packages define the fabric kind 'bag'"),
        ("ring = ring_fabric:MISSING", "'ring' did not load from ring_fabric:MISSING"),
        ("ring = ring_fabric:build", "is not a Family"),
    ],
)
def test_a_broken_plug_in_is_named(install, entry_point, message):
    install(entry_point)
    with pytest.raises(FabriclabError, match=message):
        load_family(installed_families()[entry_point.split()[0]])


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("fabriclab.model.fabric", "Node"),
        ("fabriclab.topologies.draft", "Draft"),
        ("fabriclab.topologies.family", "Family"),
        ("fabriclab.topologies.parameters", "Count FabricParameters"),
        ("fabriclab.topologies.size", "Size"),
    ],
)
def test_the_imports_that_an_earlier_manual_showed_still_work(module, names):
    for name in names.split():
        assert getattr(importlib.import_module(module), name) is getattr(api, name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nodes[index - 1]", "nodes[index + 1]", r"'ring' failed at .*ring_fabric.py:\d+: IndexError"),
        ("nodes[index - 1]", '"r9"', r"lab.yml:3: .*connects 'r9', which it has not added"),
        ("return draft.finish()", "return draft", "'ring' built no Design"),
        ("return draft.finish()", "raise SystemExit(0)", "failed at .*SystemExit"),
    ],
)
def test_a_mistake_in_a_family_is_named(install, tmp_path, old, new, message):
    install("ring = ring_fabric:FAMILY", EXAMPLE.replace(old, new))
    with pytest.raises(FabriclabError, match=message):
        ring(tmp_path)
