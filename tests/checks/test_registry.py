"""Loading users' checks. Whatever would leave a check unrun is an input error."""

import sys
from textwrap import dedent

import pytest

from fabriclab.checks.registry import check, load_checks
from fabriclab.model.errors import InputError

IMPORT = "from fabriclab.checks.registry import check\n"
ONE = '@check("one")\ndef one(step):\n    return []\n'


@pytest.fixture
def write(tmp_path):
    def write(text, name="mine.py"):
        (tmp_path / name).write_text(IMPORT + dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def install(write, tmp_path, monkeypatch):
    def install(entry_point, text):
        write(text, "site_checks.py")
        metadata = tmp_path / "site_checks-1.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: site-checks\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[fabriclab.checks]\nsite = {entry_point}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    for name in [name for name in sys.modules if name.startswith(("site_checks", "site_rules"))]:
        del sys.modules[name]


def test_checks_come_from_packages_then_files_and_functions(install, write):
    install("site_checks", ONE)
    file, function = write(ONE.replace("one", "two")), check("three")(lambda step: [])
    assert load_checks([file, function]).names == ("one", "two", "three")


def test_nothing_is_remembered_from_one_load_to_the_next(write):
    assert load_checks([write(ONE)]).names == ("one",)
    assert load_checks().names == ()
    assert load_checks([write(ONE.replace("one", "two"))]).names == ("two",)


def test_a_check_that_is_given_twice_runs_once(install, write):
    install("site_checks:one", ONE)
    file = write("from site_checks import one\n" + ONE.replace("one", "two"))
    assert load_checks([file, str(file)]).names == ("one", "two")


def test_checks_that_share_a_python_name_all_run(write):
    file = write(ONE + "for size in (2, 3):\n    @check(f'size-{size}')\n    def one(step):\n        return []\n")
    assert load_checks([file]).names == ("one", "size-2", "size-3")


def test_a_file_may_have_helpers_dataclasses_and_a_main_block(write, capsys):
    text = """
        from dataclasses import dataclass
        @dataclass
        class Limit:
            size: "int"
        def helper(step):
            return []
        @check("one")
        def one(step):
            return helper(step)
        print("loaded")
        if __name__ == "__main__":
            raise SystemExit(1)
    """
    assert load_checks([write(text)]).users[0](None) == []
    assert capsys.readouterr() == ("", "loaded\n")


BAD_FILES = {
    "no check": ("LIMIT = 3\n", "mine.py: the file has no check"),
    "no decorator": ("def narrow(step):\n    yield from ()\n", "mine.py:2: nothing runs the function narrow"),
    "one without its decorator": (ONE + "def two(s):\n    yield s.failure('a', 'b')\n", "mine.py:5: nothing runs"),
    "a decorator without a name": ("@check\ndef one(step):\n    return []\n", "mine.py:2: .*needs a name"),
    "a syntax error": (ONE + "def (\n", "mine.py:5: the checks did not load: SyntaxError"),
    "a missing module": ("import no_such_module\n" + ONE, "mine.py:2: .*No module named 'no_such_module'"),
    "an exit": (ONE + "raise SystemExit(0)\n", "mine.py:5: .*SystemExit: 0"),
    "one name twice": (ONE + ONE, r"mine.py:5: there is already a check called 'one', at .*mine.py:2"),
    "our name": (ONE.replace('"one"', '"loops"'), "mine.py:2: fabriclab has a check called 'loops'"),
    "our rarer name": (ONE.replace('"one"', '"waivers"'), "fabriclab has a check called 'waivers'"),
    "our code": (ONE.replace('"one"', '"one", codes=["loop"]'), "mine.py:2: the code 'loop' is one of fabriclab's"),
    "nearly our code": (ONE.replace('"one"', '"one", codes=["no-routes"]'), "too like fabriclab's own 'no-route'"),
    "codes as one string": (ONE.replace('"one"', '"one", codes="narrow"'), "`codes` takes a list"),
    "markup in a name": (ONE.replace('"one"', '"<b>"'), "'<b>' cannot be a check's name"),
}


@pytest.mark.parametrize(("text", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_file_that_would_not_check_what_it_seems_to_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        load_checks([write(text)])


def test_what_is_no_file_and_no_check_is_refused(tmp_path):
    def narrow(step):
        return []

    for sources, message in (
        ([tmp_path / "absent.py"], "absent.py: there is no such file"),
        ([tmp_path], "there is no such file"),
        ([narrow], "narrow is neither the path of a file nor a function that has @check"),
        ("mine.py", "as a list"),
    ):
        with pytest.raises(InputError, match=message):
            load_checks(sources)


@pytest.mark.parametrize(
    ("entry_point", "text", "message"),
    [
        ("site_checks", "import no_such_module\n", r"'site' \(site_checks\) did not load: ModuleNotFoundError"),
        ("site_checks:absent", ONE, "did not load: AttributeError"),
        ("site_checks", "LIMIT = 3\n", "has no check"),
        ("site_checks:plain", "def plain(step):\n    return []\n", "has no check"),
        ("site_checks", ONE + ONE.replace('"one"', '"two"'), "site_checks.py:2: the check 'one' would never run"),
    ],
)
def test_a_broken_package_is_named_and_never_skipped(install, entry_point, text, message):
    install(entry_point, text)
    for _ in range(2):  # The second load finds the module already imported.
        with pytest.raises(InputError, match=message):
            load_checks()


def test_a_package_brings_the_checks_of_the_modules_that_it_imports(install, tmp_path):
    install("site_rules", "")
    (tmp_path / "site_rules").mkdir()
    (tmp_path / "site_rules/__init__.py").write_text("from . import more\nfrom .first import one\n")
    for name, word in (("first", "one"), ("more", "two")):
        (tmp_path / f"site_rules/{name}.py").write_text("from fabriclab.api import check\n" + ONE.replace("one", word))
    assert load_checks().names == ("one", "two")
