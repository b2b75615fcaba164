"""The one-screen summary at the end of a run."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from tensorproof.conformance.outcomes import Outcome, Result
from tensorproof.conformance.report import Run
from tensorproof.generators.catalogue import AREAS
from tensorproof.reference.text import counted, printable

_COLUMNS = ("pass", "FAIL", "known", "lenient", "advisory", "unsupported", "skipped", "blocked")


def summary_lines(run: Run, width: int) -> list[str]:
    lines = list(_table(run.results))
    for note in _notes(run, width):
        lines += textwrap.wrap(printable(note), width, subsequent_indent="  ", break_on_hyphens=False)
    return lines


def _column(result: Result) -> str:
    return "FAIL" if result.fails else "known" if result.known else result.outcome


def _table(results: Sequence[Result]) -> Iterator[str]:
    rows = {area: Counter(_column(it) for it in results if it.area == area) for area in AREAS}
    rows = {area: counts for area, counts in rows.items() if counts}
    if not rows:
        return
    if len(rows) > 1:
        rows["total"] = Counter(map(_column, results))
    columns = [name for name in _COLUMNS if name in _COLUMNS[:2] or any(name in row for row in rows.values())]
    margin = max(map(len, rows))
    yield "  ".join([" " * margin, *columns])
    for area, counts in rows.items():
        yield "  ".join(
            [area.ljust(margin), *(str(counts[name] or "-").rjust(len(name)) for name in columns)]
        )
    yield ""


def _notes(run: Run, width: int) -> Iterator[str]:
    for outcome in Outcome:
        ids = [
            it.id for it in run.results if it.outcome is outcome and (it.fails or _column(it) == "advisory")
        ]
        if ids:
            yield _shortened(
                f"{outcome if outcome != 'pass' else 'listed as known, but pass'} ({len(ids)}): ", ids, width
            )
    if unconfirmed := [it.id for it in run.results if it.confirmed is False]:
        yield _shortened(
            "unconfirmed in a fresh worker, so an earlier case may be the cause: ", unconfirmed, width
        )
    if lenient := [it.id for it in run.results if _column(it) == "lenient"]:
        yield f"lenient: loaded {counted(len(lenient), 'forbidden file')}, which --pedantic fails"
        yield _shortened("they are: ", lenient, width)
    yield from run.notes
    for hook, fields in run.declarations.items():
        yield f"declared for {hook}: {', '.join(f'{name}={_declared(it)}' for name, it in fields.items())}"
    if run.not_checked:
        yield f"not checked: {'; '.join(run.not_checked)}"
    yield from (f"warning: {warning}" for warning in run.profile.warnings)
    if run.selected and not run.complete:
        yield f"incomplete: {len(run.results):,} of {counted(run.selected, 'case')} ran"
    yield from (f"error: {problem}" for problem in run.problems)


def _declared(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{dtype}:{_declared(item).replace(' ', '/')}" for dtype, item in value.items())
    return " ".join(value) or "none" if isinstance(value, list) else str(value)


def _shortened(start: str, ids: list[str], width: int) -> str:
    return textwrap.shorten(
        start + " ".join(ids), max(width, len(start) + 50), placeholder=" ...", break_on_hyphens=False
    )
