"""The section of a page that shows policy coverage."""

from ...model.coverage import Coverage, Matched
from ..coverage import by_file, remark, summary_text

_MOST_ROWS = 2000
_BADGES = {Matched.YES: "passed", Matched.NO: "failed", Matched.UNKNOWN: "warning"}


def coverage_values(coverage: Coverage | None) -> dict[str, object]:
    """What `coverage.html` needs. Where a large lab's entries do not all fit, the matched ones are left out first."""
    if not coverage:
        return {"coverage": None}
    shown = set(sorted(coverage.entries, key=lambda each: each.status is Matched.YES)[:_MOST_ROWS])
    files = [
        (file, [(each, _BADGES[each.status], remark(each)) for each in file.entries if each in shown])
        for file in by_file(coverage.entries)
    ]
    return {
        "coverage": coverage,
        "coverage_summary": summary_text(coverage),
        "coverage_files": sorted(files, key=lambda each: each[0].matched - len(each[0].entries)),
        "coverage_left_out": len(coverage.entries) - len(shown),
    }
