"""What bash is offered."""

import os

import pytest

from tests.live.cli import fabriclab


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("fabriclab ru", ["run"]),
        ("fabriclab run to", ["torus", "topology.clab.yml"]),
        ("fabriclab run ./", []),
        ("fabriclab run torus --backend ", ["netns", "containerlab"]),
    ],
)
def test_offers(tmp_path, line, offers):
    (tmp_path / "topology.clab.yml").touch()
    asked = {"_FABRICLAB_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert fabriclab(env=os.environ | asked, cwd=tmp_path).stdout.split() == offers
