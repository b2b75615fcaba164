"""The one-screen summary at the end of a run."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from tensorproof.conformance.core.columns import aligned
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import Finding, Outcome, Result
from tensorproof.conformance.session.groups import Group, distinct_refusals, failure_groups
from tensorproof.conformance.session.message import headline_with_place
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.report import Run
from tensorproof.generators.catalogue import AREAS
from tensorproof.reference.text import abridged, counted, printable

_COLUMNS = ("pass", "FAIL", "known", "lenient", "advisory", "unsupported", "skipped", "blocked")
# Of a refusal's type and message. The report has more.
_REFUSAL_LENGTH = 160
_SHOWN_PLACES = 2
_SHOWN_ADVICE = 3


def summary_lines(run: Run) -> list[str]:
    width = max(shutil.get_terminal_size().columns, 60)
    lines = [*_groups(failure_groups(run.results), run.redactor, width), *_table(run.results)]
    notes = list(remarks(run, width))
    if omissions := [*_undefined_in_brief(run), *run.omissions]:
        notes.append(f"not checked: {'; '.join(omissions)}")
    notes += [*cautions(run), *(f"error: {problem}" for problem in run.problems)]
    for note in notes:
        # A secret that is broken over two lines could not be found any more.
        lines += _wrapped(run.redactor.without_secrets(note), width)
    return lines


def _undefined_in_brief(run: Run) -> list[str]:
    """The narrowest subjects would have the longest lists. The report has them whole."""
    defined = [hook for hook in HOOKS if hook in run.profile.hooks]
    if 0 < len(defined) < len(HOOKS) / 2:
        return [f"the {len(HOOKS) - len(defined)} hooks other than {', '.join(defined)} (not defined)"]
    return run.undefined


def _wrapped(text: str, width: int, indent: str = "", max_lines: int | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_on_hyphens=False,
        max_lines=max_lines,
        placeholder=" ...",
    )


def _groups(groups: Sequence[Group], redactor: Redactor, width: int) -> Iterator[str]:
    if not groups:
        return
    failures = sum(len(group.failures) for group in groups)
    yield f"{counted(failures, 'failure')} in {counted(len(groups), 'group')}:"
    for group in groups:
        yield from _wrapped(redactor.without_secrets(title_of(group)), width, "  ", max_lines=3)
        # Broken files that load are seldom one mistake, and their ids name the checks that are missing.
        lines = 6 if group.example.outcome is Outcome.ACCEPTED_INVALID else 1
        yield from _wrapped(" ".join(result.id for result in group.failures), width, "    ", max_lines=lines)
        if group.blocked:
            yield f"    this blocks {counted(len(group.blocked), 'more case')}"
        if group.declaration:
            advice = f"if that is meant, Declares({group.declaration}) explains the whole group"
            yield from _wrapped(advice, width, "    ")
    yield ""


def title_of(group: Group) -> str:
    findings = [result.finding for result in group.failures]
    outcomes = "/".join(dict.fromkeys(finding.outcome for finding in findings))
    hooks = " and ".join(dict.fromkeys(finding.hook for finding in findings if finding.hook))
    start = f"{len(findings):,} {outcomes}" + (f" by {hooks}" if hooks else "")
    first = group.example.finding
    if first.cause:
        return f"{start}: {first.cause.text}"
    if first.outcome.is_lacking:
        return f"{start}, which used to work: {headline_with_place(first)}"
    if not first.outcome.fails(pedantic=True):
        return f"{start}, though listed as failing"
    are_alike = all(finding.headline == first.headline for finding in findings)
    return f"{start}{':' if are_alike else ', such as:'} {headline_with_place(first)}"


def _refusal(alike: Sequence[Finding]) -> str:
    hooks = " and ".join(dict.fromkeys(finding.hook for finding in alike))
    raised = textwrap.shorten(str(alike[0].raised), _REFUSAL_LENGTH, placeholder=" ...")
    places = "; ".join(abridged(list(dict.fromkeys(it.place for it in alike if it.place)), _SHOWN_PLACES))
    return f"refused by {hooks} ({len(alike):,}): {raised}" + (f" ({places})" if places else "")


def _column(result: Result) -> str:
    return "FAIL" if result.fails else "known" if result.known else result.outcome


def _table(results: Sequence[Result]) -> Iterator[str]:
    if rows := count_rows(results):
        yield from aligned(rows, right_aligned=[False] + [True] * (len(rows[0]) - 1))
        yield ""


def count_rows(results: Sequence[Result]) -> list[list[str]]:
    """The headings, then the counts of each area. Without results there are no rows."""
    rows = {area: Counter(_column(it) for it in results if it.area == area) for area in AREAS}
    rows = {area: counts for area, counts in rows.items() if counts}
    if not rows:
        return []
    if len(rows) > 1:
        rows["total"] = Counter(map(_column, results))
    columns = [name for name in _COLUMNS if name in _COLUMNS[:2] or any(name in row for row in rows.values())]
    cells = [[area, *(str(counts[name] or "-") for name in columns)] for area, counts in rows.items()]
    return [["", *columns], *cells]


def remarks(run: Run, width: int) -> Iterator[str]:
    """What is worth knowing and fails nothing. Lists of cases are cut to `width`."""
    yield from _advice([result for result in run.results if _column(result) == "advisory"], width)
    if unconfirmed := [it.id for it in run.results if it.confirmed is False]:
        yield _shortened(
            "unconfirmed in a fresh worker, so an earlier case may be the cause: ", unconfirmed, width
        )
    if lenient := [it.id for it in run.results if _column(it) == "lenient"]:
        yield f"lenient: loaded {counted(len(lenient), 'forbidden file')}, which --pedantic fails"
        yield _shortened("they are: ", lenient, width)
    yield from run.notes
    yield from map(_refusal, distinct_refusals(run.results))
    yield from (f"{hook} is tested through {function}" for hook, function in run.profile.picked.items())
    for hook, fields in run.declarations.items():
        yield f"declared for {hook}: {', '.join(f'{name}={_declared(it)}' for name, it in fields.items())}"


def _advice(advisory: Sequence[Result], width: int) -> Iterator[str]:
    """These print no failure, so this is the only place that says what was seen."""
    for result in advisory[:_SHOWN_ADVICE]:
        yield f"advisory: {result.id}: {result.finding.headline}"
    if others := [result.id for result in advisory[_SHOWN_ADVICE:]]:
        yield _shortened(f"advisory ({len(others)} more, see --report): ", others, width)


def cautions(run: Run) -> Iterator[str]:
    """Why less may have been checked than the user meant."""
    yield from (f"warning: {warning}" for warning in run.profile.warnings)
    if run.selected and not run.complete:
        yield f"incomplete: {len(run.results):,} of {counted(run.selected, 'case')} ran"


def _declared(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{dtype}:{_declared(item).replace(' ', '/')}" for dtype, item in value.items())
    return " ".join(value) or "none" if isinstance(value, list) else str(value)


def _shortened(start: str, ids: list[str], width: int) -> str:
    return textwrap.shorten(
        start + " ".join(ids), max(width, len(start) + 50), placeholder=" ...", break_on_hyphens=False
    )
