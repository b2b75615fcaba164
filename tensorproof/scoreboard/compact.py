"""A report small enough to commit, with one line for each case that has something to say.

Every id and outcome stays. Plain passes and unchecked cases become lists of ids, without their detail.
"""

import json
from collections import defaultdict
from typing import Any

from tensorproof.conformance.core.results import Outcome
from tensorproof.scoreboard.reader import Members, ReportError, is_pytest_benchmarks, refusing_deep_nesting
from tensorproof.scoreboard.records import Entry, Report

_DIGITS = 5
_REQUIRED = ("id", "rule", "outcome", "detail")
# The saved input is on the machine that ran the suite; the case writes it again.
_LOCAL = "input"


def compact_report(report: Report, document: Members) -> bytes:
    """`document` is what the report was parsed from. Raises `ReportError` if that is pytest-benchmark's."""
    if is_pytest_benchmarks(document):
        problem = "it is pytest-benchmark's, not that of --report"
        raise ReportError(f"{report.path} cannot be made compact: {problem}")
    kept, groups = [], defaultdict(list)
    for case, entry in zip(document["cases"], report.entries.values(), strict=False):
        if _is_plain(entry) and not case.get("fails"):
            groups[entry.area, entry.outcome, entry.execution, tuple(entry.by_hook.items())].append(
                case["id"]
            )
        else:
            kept.append(_slim(case))
    folded = [
        _slim(
            {"area": area, "outcome": outcome, "execution": execution, "by_hook": dict(by_hook), "ids": ids}
        )
        for (area, outcome, execution, by_hook), ids in groups.items()
    ]
    members = document | {"cases": kept, "folded": [*document.get("folded", ()), *folded]}
    with refusing_deep_nesting(report.path):
        return ("{\n" + ",\n".join(_member(*item) for item in members.items()) + "\n}\n").encode()


def _is_plain(entry: Entry) -> bool:
    """A blocked case keeps its detail, which names the failure behind it."""
    quiet = entry.outcome in (Outcome.PASS, Outcome.UNSUPPORTED, Outcome.SKIPPED)
    return quiet and not entry.measurements


def _slim(case: dict[str, Any]) -> dict[str, Any]:
    """Without the members that are empty, false or null; but `confirmed: false` says something."""
    slim = {
        name: value
        for name, value in case.items()
        if name in _REQUIRED or (name != _LOCAL and (value or (name == "confirmed" and value is False)))
    }
    if "measurements" in slim:
        slim["measurements"] = {name: _rounded(it) for name, it in slim["measurements"].items()}
    return slim


def _rounded(number: float) -> float:
    return int(number) if number == int(number) else float(f"{number:.{_DIGITS}g}")


def _member(name: str, value: object) -> str:
    if isinstance(value, list) and value:
        return f" {json.dumps(name)}: [\n" + ",\n".join(f"  {_dense(item)}" for item in value) + "\n ]"
    return f" {json.dumps(name)}: {_dense(value)}"


def _dense(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
