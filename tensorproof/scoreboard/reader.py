"""The one reader of reports: full, compact, or in pytest-benchmark's form. Each is read whole, or refused."""

import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorproof.conformance.core.bounded import read_at_most
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import ASPECTS, Cause, Outcome
from tensorproof.conformance.session.outputs import MAX_REPORT_BYTES
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.report import EMBEDDED, SCHEMA_VERSION
from tensorproof.generators.catalogue import AREAS, CATALOGUE, area_of
from tensorproof.reference.text import brief
from tensorproof.scoreboard.records import MAX_LINE, Entry, Report, as_line, as_text
from tensorproof.scoreboard.validation import benchmarks_problem, is_finite_number, report_problem

Members = dict[str, Any]

_STATISTICS = {
    "median": "seconds",
    "min": "seconds_min",
    "q1": "seconds_q1",
    "q3": "seconds_q3",
    "rounds": "rounds",
}
_PREFIXES = tuple(prefix for prefixes in AREAS.values() for prefix in prefixes)


class ReportError(Exception):
    """A file is no valid report. The message is for the user."""


def read_report(path: Path) -> Report:
    """Raises `ReportError`."""
    return parse_report(path, load_report(path))


def load_report(path: Path) -> Members:
    """Return a file's JSON, redacted and valid. Raises `ReportError`."""
    with refusing_deep_nesting(path):
        document: Members = _redacted(_load_json(path))
        _validate(path, document)
    return document


def parse_report(path: Path, document: Members) -> Report:
    """Take what `load_report` gave. Raises `ReportError` if a case is listed twice."""
    with refusing_deep_nesting(path):
        if is_pytest_benchmarks(document):
            return _from_pytest_benchmark(path, document)
        return _report(path, document, timed=())


@contextmanager
def refusing_deep_nesting(path: Path) -> Iterator[None]:
    """JSON that could just be read may still be too deep to write, from further down the stack."""
    try:
        yield
    except RecursionError:
        raise ReportError(f"{path} nests too deeply to be a report") from None


def is_pytest_benchmarks(document: Members) -> bool:
    return "benchmarks" in document and "schema" not in document


def _load_json(path: Path) -> Any:
    try:
        data = read_at_most(path, MAX_REPORT_BYTES)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror}") from None
    try:
        return json.loads(data)
    except ValueError as error:
        raise ReportError(f"{path} is not JSON: {error if data.strip() else 'it is empty'}") from None


def _redacted(document: Any) -> Any:
    """A report of release 0.1.0 may hold secrets and paths, which no page, copy or refusal should."""
    match document:
        case {"implementation": {"name": str(name)}} | {
            "tensorproof": {"implementation": {"name": str(name)}}
        }:
            return Redactor(name).public_report(document)
    return document


def _validate(path: Path, document: Any) -> None:
    if not isinstance(document, dict) or document.keys().isdisjoint({"schema", "cases", "benchmarks"}):
        raise ReportError(f"{path} is no report; --report FILE and --benchmark-json FILE write one")
    if is_pytest_benchmarks(document):
        report, problem = document.get(EMBEDDED), benchmarks_problem(document, EMBEDDED)
    else:
        report, problem = document, report_problem(document)
    # This comes first, since it explains whatever else is wrong.
    if isinstance(report, dict) and (schema := report.get("schema", SCHEMA_VERSION)) != SCHEMA_VERSION:
        raise ReportError(f"{path} has schema {brief(schema)}; this release reads schema {SCHEMA_VERSION}")
    if problem:
        raise ReportError(f"{path} is no valid report: {problem}")


def _report(path: Path, top: Members, timed: Iterable[Entry]) -> Report:
    """`top` is empty for the benchmarks of another project."""
    entries: dict[str, Entry] = {}
    for entry in (*_entries(top), *timed):
        if entry.id in entries:
            raise ReportError(f"{path} is no valid report: the case {brief(entry.id)} is listed twice")
        entries[entry.id] = entry
    implementation = top.get("implementation", {})
    gave = implementation.get("gave", {})
    return Report(
        path=path,
        name=as_line(implementation.get("name") or path.stem),
        version=as_line(implementation.get("version") or ""),
        commit=as_line(implementation.get("commit", "")),
        label=as_line(top.get("label", "")),
        hooks=[as_line(hook) for hook in implementation.get("hooks", ())],
        gave={
            (hook, aspect): gave[hook][aspect]
            for hook in HOOKS
            for aspect in ASPECTS
            if aspect in gave.get(hook, ())
        },
        environment=_facts(top.get("environment", {})),
        finished=as_line(top.get("finished", "")),
        complete=top.get("complete", True) and len(entries) >= top.get("selected", 0),
        selection=[as_line(option) for option in top["selection"]] if "selection" in top else None,
        entries=entries,
        remarks=list(_remarks(top, implementation.get("declarations", {}))),
        problems=list(map(as_line, top.get("problems", ()))),
    )


def _facts(members: Members) -> dict[str, str]:
    """The members that are text or numbers, as text. Any other may be there, and is not shown."""
    return {
        as_line(name): as_line(str(value))
        for name, value in members.items()
        if type(value) in (str, int, float) and value != ""
    }


def _figures(members: Members) -> dict[str, float]:
    return {as_line(name): float(value) for name, value in members.items() if is_finite_number(value)}


def _remarks(top: Members, declarations: dict[str, Members]) -> Iterator[str]:
    yield from (f"not checked: {as_line(omission)}" for omission in top.get("not_checked", ()))
    for hook, fields in declarations.items():
        if fields:
            words = ", ".join(f"{name}={json.dumps(value)}" for name, value in fields.items())
            yield as_line(f"declared for {hook}: {words}")


def _entries(top: Members) -> Iterator[Entry]:
    pedantic = top.get("pedantic", False)
    for case in top.get("cases", ()):
        yield replace(
            _entry(case["id"], case, pedantic),
            detail=as_text(case["detail"]),
            known=case.get("known", False),
            again=as_line(case.get("again", "")),
            measurements=_figures(case.get("measurements", {})),
            signature=as_line(case.get("signature", "")),
            hook=as_line(case.get("hook", "")),
            place=as_line(case.get("place", "")),
            cause=case.get("cause") and Cause(as_line(case["cause"]["id"]), as_line(case["cause"]["text"])),
        )
    for group in top.get("folded", ()):
        yield from (_entry(case_id, group, pedantic) for case_id in group["ids"])


def _entry(case_id: str, members: Members, pedantic: bool) -> Entry:
    """Read the members that a case and a group of folded cases both have."""
    outcome = Outcome(members["outcome"])
    return Entry(
        id=_shown_id(case_id),
        area=_area(case_id, as_line(members.get("area", ""))),
        outcome=outcome,
        failed=outcome.fails(pedantic),
        execution=members.get("execution") or "",
        by_hook={as_line(hook): Outcome(name) for hook, name in members.get("by_hook", {}).items()},
    )


def _shown_id(case_id: str) -> str:
    """An id that is cut gains a checksum, since a test's parameters may differ only near their end."""
    line = as_line(case_id)
    if len(line) <= MAX_LINE:
        return line
    return f"{line}{zlib.crc32(ascii(case_id).encode()):08x}"


def _area(case_id: str, stated: str) -> str:
    """Today's wording for today's cases, so that reports of several releases line up."""
    if case_id in CATALOGUE or (not stated and case_id.startswith(_PREFIXES)):
        return area_of(case_id)
    return stated or "other"


def _from_pytest_benchmark(path: Path, top: Members) -> Report:
    """That of any project will do. Ours also says what was not timed."""
    report = _report(path, top.get(EMBEDDED, {}), map(_timed, top["benchmarks"]))
    return replace(
        report,
        environment=_machine(top.get("machine_info", {})) | report.environment,
        finished=as_line(top.get("datetime", "")),
        # pytest-benchmark records the commit of the current folder, which need not hold our subject.
        commit=report.commit if EMBEDDED in top else _commit(top.get("commit_info")),
    )


def _commit(info: object) -> str:
    match info:
        case {"id": str(commit), **rest} if commit not in ("unversioned", "unknown"):
            return as_line(commit) + "-dirty" * (rest.get("dirty") is True)
    return ""


def _machine(machine: Members) -> dict[str, str]:
    cpu = machine.get("cpu")
    if not isinstance(cpu, dict):
        # A project's hook may have put a name in its place.
        cpu = {"brand_raw": cpu}
    return _facts(
        {
            "python": machine.get("python_version"),
            "system": machine.get("system"),
            "machine": machine.get("machine"),
            "cpu": cpu.get("brand_raw"),
            "cores": cpu.get("count"),
        }
    )


def _timed(benchmark: Members) -> Entry:
    name, stats, extra = benchmark["name"], benchmark["stats"], benchmark.get("extra_info", {})
    if not name.startswith("bench."):
        name = benchmark.get("fullname") or name
    timing = {ours: stats[theirs] for theirs, ours in _STATISTICS.items() if theirs in stats}
    return Entry(
        id=_shown_id(name),
        area=area_of("bench."),
        outcome=Outcome.PASS,
        execution=_facts(extra).get("execution", ""),
        measurements=_figures(extra | timing),
    )
