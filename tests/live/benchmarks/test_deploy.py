from contextlib import nullcontext

import pytest

from benchmarks import deploy

WITHOUT_ROUTES = """
version: 1
name: without-routes
fabric: {kind: leaf-spine, leaves: 2, spines: 1}
policy: {add: {leaf1: "ip route 10.0.2.0/24 blackhole"}}
"""


def test_a_lab_that_settles_without_its_routes_gives_no_figure(tmp_path, monkeypatch):
    (lab := tmp_path / "lab.yml").write_text(WITHOUT_ROUTES)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(deploy, "leaf_spine", lambda *_: nullcontext(lab))
    with pytest.raises(RuntimeError, match=r"check .* ended with status 1"):
        deploy.cost(2, "dual")
