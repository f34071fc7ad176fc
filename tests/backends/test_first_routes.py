import pytest

from fabriclab.backends.first_routes import starts_together
from fabriclab.labfile.load import load_lab


@pytest.mark.parametrize(
    ("leaves", "more", "together"),
    [(30, "", True), (29, "", False), (30, "coverage: {minimum: 50%}", False), (30, "policy: {bfd: {}}", False)],
)
def test_only_a_large_lab_whose_verdict_it_cannot_change_starts_together(tmp_path, leaves, more, together):
    fabric = f"{{kind: leaf-spine, leaves: {leaves}, spines: 2}}"
    (file := tmp_path / "lab.yml").write_text(f"version: 1\nname: large\nfabric: {fabric}\n{more}\n")
    assert starts_together(load_lab(str(file))) == together
