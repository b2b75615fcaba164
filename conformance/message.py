"""A failure as a bug report."""

import textwrap

from tensorproof.conformance.outcomes import Finding, Result
from tensorproof.generators.cases import Case
from tensorproof.reference.text import printable

_LABEL_WIDTH = 8
_LABELS = {"cause": "cause?"}


def detail_of(finding: Finding) -> str:
    """The headline, then one labelled line for each piece of evidence."""
    evidence = finding.evidence | ({"cause": finding.cause.text} if finding.cause else {})
    lines = [_labelled(_LABELS.get(label, label), text) for label, text in evidence.items()]
    return printable("\n".join([finding.headline, *lines]))


def failure_message(case: Case, result: Result, again: str) -> str:
    headline, _, evidence = result.detail.partition("\n")
    mark = " (unconfirmed)" if result.confirmed is False else ""
    lines = [
        evidence,
        _labelled("rule", f"{case.verdict}: {case.summary}"),
        _labelled("source", case.authority),
        _labelled("input", result.input) if result.input else "",
        _labelled("again", again),
    ]
    title = f"{result.outcome.upper().replace('-', ' ')}{mark}  {case.id}  {headline}".rstrip()
    return printable("\n".join([title, textwrap.indent("\n".join(filter(None, lines)), "  ")]))


def _labelled(label: str, text: str) -> str:
    return f"{label:<{_LABEL_WIDTH - 1}} " + text.replace("\n", "\n" + " " * _LABEL_WIDTH)
