import pytest
from hypothesis import given
from hypothesis import strategies as st
from yaml import safe_load

from fabriclab.inputs.document import MAX_DEPTH, read_yaml
from fabriclab.render.yaml_writer import yaml_text
from tests.labfile.labs import refusal


def test_scalars_stay_text_unless_they_print_as_written():
    text = "no: [no, on, 007, 1.10, 1e3, 0x10, 65000:10, 2026-01-01, 12, '12', ~, !!str 5]\n007: x"
    assert read_yaml(text, "f").value == {
        "no": ["no", "on", "007", "1.10", "1e3", "0x10", "65000:10", "2026-01-01", 12, "12", None, "5"],
        "007": "x",
    }


def test_a_merged_key_keeps_its_line_and_yields_to_the_mapping_s_own():
    document = read_yaml("base: &base\n  a: 1\n  b: 2\nuse:\n  b: 3\n  <<: *base\n", "f")
    assert document.value["use"] == {"a": 1, "b": 3}
    assert [(document / "use" / key).location.line for key in "ab"] == [2, 5]


def test_tabs_may_space_out_a_line():
    assert read_yaml("a:\t1\t# note\nb:\t\n  -\tx\t\n\t\n\t# note\n", "f").value == {"a": 1, "b": ["x"]}
    assert read_yaml("a: 'b:\tc'", "f").value == {"a": "b:\tc"}


def test_document_markers_and_an_empty_second_document_are_harmless():
    assert read_yaml("---\na: 1\n---\n", "f").value == {"a": 1}


def _doubling(levels):
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, levels))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "duplicate key 'a'; it is also on line 1"),
        ("<<: {a: 1}\n<<: {a: 2}", 2, "duplicate key '<<'"),
        ("a:\n\tb: 1", 2, "indent with spaces"),
        ("a: [1, 2\nb: 3", 2, "from line 1"),
        ("a: 1\n---\nb: 2", 3, "second YAML document"),
        ("a:\xa01\nb: 2", 1, "no-break space"),
        ("```yaml\na: 1\n```", 1, "Markdown code block"),
        ("a: *leaf", 1, "no anchor of this name"),
        ("a: &a [*a]", 1, "no anchor of this name"),
        ("a: !include other.yml", 1, "tags are not supported"),
        ("%YAML 1.1\n%TAG !a! b\n---\na: 1", 2, "%TAG is not supported"),
        ("a: 1\n<<: 3", 2, "takes a mapping"),
        ("[a]: 1", 1, "a key must be text"),
        ("a: ééééé\nb: \x07\n\n\n", 2, "0x0007"),
        ('a: "\\ud800"', 1, "not valid YAML"),
        ("[" * 100_000, 1, f"limit of {MAX_DEPTH} levels"),
        (f"[{'a,' * 125_000}]", 1, "limit of 125,000 keys and values"),
        ("a: 1\nb: {prefix: ::/0}", 2, 'quotes around this address: "::/0"'),
        ("a: [10.0.0.1, fd00:1::]", 1, 'quotes around this address: "fd00:1::"'),
        ("a: !%ff x", 1, "not valid YAML"),
        (_doubling(30), 15, "aliases expand to more than the limit"),
        (f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 100}]", 2, "aliases expand to more than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(text, line, words):
    error = refusal(read_yaml, text, "f")
    assert words in error.cause
    assert error.location.line == line


_TEXT = st.text(max_size=12) | st.sampled_from(
    ["no", "007", "12", "1:2", "null", "a: b", "fd00::", "a #b", "*", "a:", "0x1", "1e3", "2026-01-01"]
)
_VALUES = st.recursive(
    _TEXT | st.integers(0, 2**40),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(_TEXT, values, max_size=3),
    max_leaves=12,
)


@given(st.dictionaries(_TEXT, _VALUES, min_size=1, max_size=4))
def test_what_is_written_reads_back(sections):
    assert read_yaml(yaml_text(sections), "f").value == safe_load(yaml_text(sections)) == sections
