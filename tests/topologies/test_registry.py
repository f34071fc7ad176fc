import re
import sys
from pathlib import Path

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import FabriclabError
from fabriclab.topologies.family import installed_families, load_family

MANUAL = Path(__file__).parents[2] / "docs/reference/fabrics.md"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the manual's example of a family, under the given entry point."""

    def install(entry_point):
        (tmp_path / "ring_fabric.py").write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
        metadata = tmp_path / "ring_fabric-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: ring-fabric\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[fabriclab.families]\n{entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("ring_fabric", None)


def test_another_package_adds_a_family(install, tmp_path):
    install("ring = ring_fabric:FAMILY")
    lab_file = tmp_path / "lab.yml"
    lab_file.write_text("version: 1\nname: five\nfabric: {kind: ring, nodes: 5}\n")
    intent = load_lab(str(lab_file)).intent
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
