import pytest

from fabriclab.model.errors import InputError
from tests.render.designs import built, config


def with_templates(folder, files):
    for name, text in files.items():
        path = folder / "mine" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return built(folder=folder, templates="mine")[0]


def test_a_node_beats_its_role_which_beats_the_whole_lab(tmp_path):
    files = {"bfd.j2": "! all\n", "bag/bfd.j2": "! role\n", "east-bag1/bfd.j2": "! only {{ router.name }}\n"}
    topology = with_templates(tmp_path, files)
    marks = {"east-pod1-leaf1": "! all", "west-bag1": "! role", "east-bag1": "! only east-bag1"}
    for node, mark in marks.items():
        assert set(config(topology, node).splitlines()) & set(marks.values()) == {mark}


def test_a_template_can_build_on_the_bundled_one(tmp_path):
    files = {"preference.j2": '{% include "bundled/preference.j2" %}{% include "_more.j2" %}', "_more.j2": "! more\n"}
    assert "route-map PREFERENCE permit 30\nexit\n! more\n" in config(with_templates(tmp_path, files), "east-bag1")


def test_a_template_saved_on_windows_gives_the_same_config(tmp_path):
    plain = with_templates(tmp_path / "plain", {"bfd.j2": "! one\n! two\n"})
    assert with_templates(tmp_path / "windows", {"bfd.j2": "\ufeff! one\r\n! two\r\n"}) == plain


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bfd.j2": "!\n{{ router.colour }}"}, r"mine/bfd.j2:2: cannot render .* 'colour'"),
        ({"bfd.j2": "!\n!\n{% if %}"}, r"mine/bfd.j2:3: cannot render"),
        ({"bfd.j2": "{{ router.__class__.__name__ }}"}, r"mine/bfd.j2:1: .* unsafe"),
        ({"filter.j2": ""}, r"replaces no bundled template; did you mean 'filters.j2'"),
        ({"spines/bfd.j2": ""}, r"no node or role is called 'spines'; did you mean 'spine'"),
        ({}, r"mine is not a folder"),
    ],
)
def test_a_mistake_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        with_templates(tmp_path, files)
