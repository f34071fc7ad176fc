"""The codes that a lab file may waive are those that the manual lists and the checks give."""

import re
from pathlib import Path
from typing import get_args

from fabriclab import checks
from fabriclab.analysis.forwarding.flow import Reason
from fabriclab.model.codes import WaivableCode

MANUAL = Path(__file__).parents[2] / "docs/reference/checks.md"
ROW = re.compile(
    r"^\| (?:`([a-z]+)` \| )?((?:`[a-z0-9-]+`(?:, )?)+) \| (?:failure|error|warning|\[varies)", re.MULTILINE
)


def test_the_manual_lists_each_code():
    rows = ROW.findall(MANUAL.read_text().partition("\n## Waivers")[0])
    waivable = (codes for check, codes in rows if check not in ("observation", "release"))
    listed = {code.strip("`") for codes in waivable for code in codes.split(", ")}
    assert listed == set(get_args(WaivableCode))


def test_some_check_gives_each_code():
    source = "".join(path.read_text() for path in Path(checks.__file__).parent.rglob("*.py"))
    assert [code for code in get_args(WaivableCode) if f'"{code}"' not in source and code not in list(Reason)] == []
