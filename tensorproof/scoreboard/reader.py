"""The one reader of reports: full, compact, or in pytest-benchmark's form."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import ASPECTS, Outcome
from tensorproof.conformance.session.report import SCHEMA_VERSION
from tensorproof.generators.catalogue import AREAS, CATALOGUE, area_of
from tensorproof.reference.text import brief
from tensorproof.scoreboard.members import Members, ReportError, as_line, load_json
from tensorproof.scoreboard.records import Entry, Report

# Our member of pytest-benchmark's JSON: a report without the cases that were timed.
EMBEDDED = "tensorproof"
_STATISTICS = {
    "median": "seconds",
    "min": "seconds_min",
    "q1": "seconds_q1",
    "q3": "seconds_q3",
    "rounds": "rounds",
}
_PREFIXES = tuple(prefix for prefixes in AREAS.values() for prefix in prefixes)
_OUTCOMES = frozenset(Outcome)


def read_report(path: Path) -> Report:
    """Raises `ReportError` for a file that is no report. Lesser damage is listed in the result."""
    return parse_report(path, load_json(path))


def parse_report(path: Path, raw: object) -> Report:
    top = Members(raw if isinstance(raw, dict) else {}, "", [])
    if isinstance(top.raw.get("benchmarks"), list) and "schema" not in top.raw:
        return _from_pytest_benchmark(path, top)
    if "schema" not in top.raw and "cases" not in top.raw:
        raise ReportError(f"{path} is no report; --report FILE and --benchmark-json FILE write one")
    if (schema := top.raw.get("schema", SCHEMA_VERSION)) != SCHEMA_VERSION:
        raise ReportError(f"{path} has schema {brief(schema)}; this release reads schema {SCHEMA_VERSION}")
    if not isinstance(top.raw.get("cases"), list):
        raise ReportError(f"{path} has no list of cases")
    return _report(path, top, ())


def _report(path: Path, top: Members, more: Iterable[Entry]) -> Report:
    implementation = top.object("implementation")
    gave = implementation.object("gave")
    entries: dict[str, Entry] = {}
    for entry in (*_entries(top), *more):
        if entry.id in entries:
            top.damage.append(f"{entry.id} is listed more than once")
        if entry.id not in entries or entry.failed:
            entries[entry.id] = entry
    return Report(
        path=path,
        name=implementation.line("name") or as_line(path.stem),
        version=implementation.line("version"),
        hooks=implementation.lines("hooks"),
        gave={
            (hook, name): gave.object(hook).flag(name)
            for hook in HOOKS
            for name in ASPECTS
            if name in gave.object(hook).raw
        },
        environment=top.object("environment").scalars(),
        finished=top.line("finished"),
        complete=top.flag("complete", True) and len(entries) >= top.numbers().get("selected", 0),
        selection=top.lines("selection") if "selection" in top.raw else None,
        entries=entries,
        remarks=list(_remarks(top, implementation.object("declarations"))),
        damage=top.damage,
    )


def _remarks(top: Members, declarations: Members) -> Iterator[str]:
    yield from (f"error: {it}" for it in top.lines("problems"))
    yield from (f"not checked: {it}" for it in top.lines("not_checked"))
    for hook in declarations.raw:
        if fields := declarations.object(hook).raw:
            words = ", ".join(f"{name}={json.dumps(value)}" for name, value in fields.items())
            yield as_line(f"declared for {hook}: {words}")


def _entries(top: Members) -> Iterator[Entry]:
    pedantic = top.flag("pedantic")
    for case in top.objects("cases"):
        yield from _cases_of(case, list(filter(None, [case.line("id")])), pedantic)
    for group in top.objects("folded"):
        yield from _cases_of(group, group.lines("ids"), pedantic)


def _cases_of(case: Members, ids: list[str], pedantic: bool) -> list[Entry]:
    name = case.line("outcome")
    if not ids or name not in _OUTCOMES:
        case.complain(f"({ids[0]}) has the unknown outcome {brief(name)}" if ids else "has no id")
        return []
    outcome, area = Outcome(name), case.line("area")
    shared = Entry(
        id="",
        area="",
        outcome=outcome,
        failed=outcome.fails(pedantic),
        detail=case.text("detail"),
        known=case.flag("known"),
        again=case.line("again"),
        execution=case.line("execution"),
        measurements=_measurements(case.object("measurements")),
        signature=case.line("signature"),
        by_hook={
            hook: Outcome(it) for hook, it in case.object("by_hook").scalars().items() if it in _OUTCOMES
        },
    )
    return [replace(shared, id=it, area=_area(it, area)) for it in ids]


def _measurements(members: Members) -> dict[str, float]:
    numbers = members.numbers()
    if len(numbers) < len(members.raw) or numbers.get("seconds", 1) <= 0:
        members.complain("has a figure that is no number, or is out of range")
    return numbers


def _area(case_id: str, stated: str) -> str:
    """Today's wording for today's cases, so that reports of several releases line up."""
    if case_id in CATALOGUE or (not stated and case_id.startswith(_PREFIXES)):
        return area_of(case_id)
    return stated or "other"


def _from_pytest_benchmark(path: Path, top: Members) -> Report:
    """That of any project will do. Ours also says what was not timed."""
    report = _report(path, top.object(EMBEDDED), _timed(top))
    machine = top.object("machine_info")
    facts, cpu = machine.scalars(), machine.object("cpu").scalars()
    found = {
        "python": facts.get("python_version"),
        "system": facts.get("system"),
        "machine": facts.get("machine"),
        "cpu": cpu.get("brand_raw"),
        "cores": cpu.get("count"),
    }
    environment = {name: it for name, it in found.items() if it} | report.environment
    return replace(report, environment=environment, finished=top.line("datetime"))


def _timed(top: Members) -> Iterator[Entry]:
    for benchmark in top.objects("benchmarks"):
        name, stats = benchmark.line("name"), benchmark.object("stats").numbers()
        case_id = name if name.startswith("bench.") else benchmark.line("fullname") or name
        if not case_id or stats.get("median", 0) <= 0:
            benchmark.complain(f"({case_id}) has no median time" if case_id else "has no name")
            continue
        extra = benchmark.object("extra_info")
        timing = {ours: stats[theirs] for theirs, ours in _STATISTICS.items() if theirs in stats}
        yield Entry(
            id=case_id,
            area=area_of("bench."),
            outcome=Outcome.PASS,
            execution=extra.scalars().get("execution", ""),
            measurements=extra.numbers() | timing,
        )
