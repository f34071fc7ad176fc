"""Policy coverage as a document, as JSON and as LCOV."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

from ..common.text import counted, listed, percent, printable
from ..model.coverage import Coverage, Matched, PolicyEntry
from .document import Block, Column, Detail, Document, Styled, Table, Tone, columns
from .json_result import Json

LCOV_FILE = "coverage.lcov"
NOT_RECORDED = "holds no policy counters, because an earlier release of fabriclab stored it; run the lab again"
_TONES = {Matched.YES: Tone.GOOD, Matched.NO: Tone.BAD, Matched.UNKNOWN: Tone.WARNING}


@dataclass(frozen=True)
class FileCoverage:
    file: str
    entries: list[PolicyEntry]

    @property
    def matched(self) -> int:
        return sum(each.status is Matched.YES for each in self.entries)


def by_file(entries: Iterable[PolicyEntry]) -> list[FileCoverage]:
    files: dict[str, list[PolicyEntry]] = {}
    for entry in entries:
        files.setdefault(entry.file, []).append(entry)
    return [FileCoverage(*each) for each in files.items()]


def summary_text(coverage: Coverage) -> str:
    if not coverage.recorded:
        return f"This run {NOT_RECORDED}."
    if coverage.share is None:
        return "No router has a route-map or a list."
    total = counted(len(coverage.entries), "policy entry", "policy entries")
    others = {"unmatched": coverage.unmatched, "unmeasured": coverage.unmeasured}
    rest = ", ".join(f"{len(entries):,} {word}" for word, entries in others.items() if entries)
    text = f"Routes matched {len(coverage.matched):,} of {total} ({percent(coverage.share)}){rest and f': {rest}'}."
    return text if coverage.minimum is None else f"{text} The lab's minimum is {percent(coverage.minimum)}."


def remark(entry: PolicyEntry) -> str:
    if entry.status is Matched.YES:
        return f"on {listed(entry.matched_on)}" if entry.nodes[1:] else ""
    return entry.note or ("by the recorded routes" if entry.evidence == "routes" else "")


def coverage_view(coverage: Coverage) -> Document:
    def tables(entries: Iterable[PolicyEntry]) -> Iterator[Block]:
        for file in by_file(entries):
            rows = [
                (str(each.line), each.text, Styled(each.status, _TONES[each.status]), remark(each))
                for each in file.entries
            ]
            yield Table([Column("Line", numeric=True), *columns(file.file, "Status", "Note")], rows)

    matched = coverage.matched
    return Document(
        overview=[Detail(len(matched), "matched line", list(tables(matched)))],
        body=list(tables(each for each in coverage.entries if each.status is not Matched.YES)),
        scope=[*coverage.notes, summary_text(coverage)],
    )


def coverage_json(coverage: Coverage) -> Json:
    return {
        "lab": coverage.lab,
        "share": coverage.share,
        "minimum": coverage.minimum,
        "matched": len(coverage.matched),
        "unmatched": len(coverage.unmatched),
        "unmeasured": len(coverage.unmeasured),
        "notes": coverage.notes,
        "entries": [asdict(each) for each in coverage.entries],
    }


def lcov(coverage: Coverage) -> str:
    """A line's count is the number of routers on which a route matched it, and 0 if it is unmeasured."""
    files: dict[str, dict[int, int]] = {}
    for entry in (each for each in coverage.entries if each.in_file):
        # The format has no escapes, and a line break in a name would start a record.
        lines = files.setdefault(" ".join(printable(entry.repository_path or entry.file).splitlines()), {})
        lines[entry.line] = min(len(entry.matched_on), lines.get(entry.line, len(entry.matched_on)))
    records = (
        (
            *("TN:", f"SF:{path}"),
            *(f"DA:{line},{count}" for line, count in sorted(lines.items())),
            *(f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record"),
        )
        for path, lines in sorted(files.items())
    )
    return "".join(f"{line}\n" for record in records for line in record)


def lcov_files(coverage: Coverage) -> dict[str, bytes]:
    """LCOV's readers refuse an empty file, so a lab without policy gets none."""
    text = lcov(coverage)
    return {LCOV_FILE: text.encode()} if text else {}
