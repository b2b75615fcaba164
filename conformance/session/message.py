"""A failure as a bug report."""

import textwrap

from tensorproof.conformance.core.results import Finding, Result
from tensorproof.generators.cases import Case
from tensorproof.reference.text import printable

_LABEL_WIDTH = 8


def detail_of(finding: Finding) -> str:
    """The headline, then one labelled line for each piece of evidence."""
    return printable("\n".join([finding.headline, *_evidence(finding)]))


def headline_with_place(finding: Finding) -> str:
    return f"{finding.headline} ({finding.place})" if finding.place else finding.headline


def failure_message(case: Case, result: Result, again: str) -> str:
    lines = [
        *_evidence(result.finding),
        _labelled("rule", f"{case.verdict}: {case.summary}"),
        _labelled("source", case.authority),
        *([_labelled("input", result.input)] if result.input else []),
        _labelled("again", again),
    ]
    mark = " (unconfirmed)" if result.confirmed is False else ""
    title = f"{result.outcome.upper().replace('-', ' ')}{mark}  {case.id}  {result.finding.headline}"
    return printable("\n".join([title.rstrip(), textwrap.indent("\n".join(lines), "  ")]))


def _evidence(finding: Finding) -> list[str]:
    texts = {
        "raised" if finding.raised else "at": finding.place,
        **finding.evidence,
        "cause?": finding.cause.text if finding.cause else "",
        "hook": finding.hook if finding.outcome.is_remarkable else "",
    }
    return [_labelled(label, text) for label, text in texts.items() if text]


def _labelled(label: str, text: str) -> str:
    return f"{label:<{_LABEL_WIDTH - 1}} " + text.replace("\n", "\n" + " " * _LABEL_WIDTH)
