"""A page of rules for each suite. Cases that only repeat a rule for another dtype or scheme share a row."""

import re
from itertools import groupby

from markup import table

from tensorproof.conformance.core.markdown import escaped
from tensorproof.generators.cases import Case, FileCase, LoaderCase, PropertyCase
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.loaders.duties import Duty, duty_of
from tensorproof.generators.suites import SUITES
from tensorproof.reference.dtypes.table import DTYPES

_PAGES = {name: page for suite in SUITES.values() for name, page in suite.pages.items()}


def rule_pages() -> dict[str, list[str]]:
    pages = {}
    for name, page in _PAGES.items():
        lines = [
            f"# Rules for {page.subjects}\n",
            "[Running the suite](../running.md#cases-and-verdicts) explains the verdicts.\n",
        ]
        cases = [case for case in CATALOGUE.values() if case.id.startswith(page.prefixes)]
        for area, members in groupby(cases, lambda case: area_of(case.id)):
            lines += [f"## {area[0].upper()}{area[1:]}\n" if area[:4] != "safe" else f"## {area}\n"]
            lines += _table(list(members))
        pages[f"rules/{name}.md"] = lines
    return pages


def _table(cases: list[Case]) -> list[str]:
    columns = ("Case", "Verdict", "Input", "Authority")
    if not any(isinstance(case, FileCase | PropertyCase) for case in cases):
        return table(columns, dict.fromkeys(map(_row, cases)))
    rows = dict.fromkeys((*_row(case), _duty(case)) for case in cases)
    return table((*columns, "[A header reader](../loaders.md#which-rules-apply)"), rows)


def _duty(case: Case) -> str:
    if not isinstance(case, LoaderCase):
        return ""
    if isinstance(case, PropertyCase) and case.verdict.is_invalid:
        return "as for the rule that the damage breaks"
    return "" if duty_of(case) is Duty.SAME else duty_of(case)


def _row(case: Case) -> tuple[str, ...]:
    case_id, summary = case.id, case.summary
    dtype = getattr(case, "dtype", None)
    dtype = DTYPES[dtype] if isinstance(dtype, str) else dtype
    if dtype and (pattern := re.compile(rf"(?<=[./]){dtype.slug}(?=/|$)")).search(case_id):
        case_id, summary = pattern.sub("DTYPE", case_id), summary.replace(dtype.name, "DTYPE")
    authority = case.authority
    if source := getattr(case, "source", None):
        name = "SCHEME" if case.scheme_name else "DTYPE"
        case_id = "/".join(filter(None, [f"matmul.{name}", case.variant]))
        summary = summary.replace(source.feature, name)
    if scheme := getattr(case, "scheme", None):
        case_id, summary = case_id.replace(scheme, "SCHEME"), summary.replace(scheme, "SCHEME")
        authority = "the scheme's own library, which tensorproof explain names"
    marker = " (`-m large`)" * (case.marker == "large")
    return f"`{case_id}`{marker}", case.verdict, escaped(summary), escaped(authority)
