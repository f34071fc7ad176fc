"""The manual's links and paths lead somewhere, and it lists every finding."""

import re
from pathlib import Path

import pytest

from fabriclab.checks.registry import built_in_checks

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "emulator/fabriclab"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_every_link_and_anchor_resolves(page):
    assert [f"{path}#{anchor}" for path, anchor in links(page) if not resolves(path, anchor)] == []


def test_every_page_that_the_source_names_exists():
    files = [
        path
        for folder in ("emulator", "labs", "policies", "benchmarks", "images")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".yml", ".j2")
    ]
    named = {link for path in files for link in re.findall(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?", path.read_text())}
    assert named
    assert [(path, anchor) for path, anchor in named if not resolves(ROOT / path, anchor)] == []


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=name)
def test_every_path_in_the_repository_exists(page):
    paths = re.findall(r"`((?:tests|benchmarks|labs|policies|emulator|docs|\.ci)/[\w/.-]*)", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_every_module_that_a_contributor_is_sent_to_exists(page):
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", prose(ROOT / page))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists() and not (PACKAGE / path).exists()] == []


def test_the_reference_lists_the_codes_that_the_checks_declare():
    row = r"^\| (?:`[a-z]+` \| )?((?:`[a-z0-9-]+`(?:, )?)+) \| (?:failure|error|warning|\[varies)"
    rows = re.findall(row, (ROOT / "docs/reference/checks.md").read_text(), re.MULTILINE)
    listed = {code.strip("`") for codes in rows for code in codes.split(", ")}
    assert listed == {code for check in built_in_checks() for code in check.codes}
