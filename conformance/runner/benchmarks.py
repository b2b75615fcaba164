"""The part of the suite's pytest run that takes pytest-benchmark's options and gives it the rounds."""

import json
from collections.abc import Generator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pytest
from _pytest.mark.expression import Expression

from tensorproof.conformance.core.results import Result
from tensorproof.conformance.runner.items import CaseItem
from tensorproof.conformance.session.hardware import hardware
from tensorproof.conformance.session.report import Run, render_report
from tensorproof.conformance.suites.bench.plan import Plan, Samples
from tensorproof.generators.bench.cases import BenchCase
from tensorproof.scoreboard.reader import EMBEDDED

if TYPE_CHECKING:
    from tensorproof.conformance.suites.bench.checker import BenchChecker

_RAN = pytest.StashKey[list[CaseItem]]()


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if getattr(option, "benchmark_only", False):
        option.markexpr = f"bench and ({option.markexpr})" if option.markexpr else "bench"
    is_off = _is_skipped(config) or (
        getattr(option, "benchmark_disable", False) and not option.benchmark_enable
    )
    if getattr(option, "dist", "no") != "no" and _asks_for_benchmarks(option) and not is_off:
        raise pytest.UsageError("benchmarks cannot run under xdist, whose processes disturb them; drop -n")
    config.stash[_RAN] = []


def _is_skipped(config: pytest.Config) -> bool:
    return getattr(config.option, "benchmark_skip", False) and not config.option.benchmark_only


def _asks_for_benchmarks(option: Any) -> bool:
    if any(case_id.startswith("bench.") for case_id in option.case):
        return True
    try:
        return "bench" in option.markexpr and Expression.compile(option.markexpr).evaluate(_is_bench)
    except Exception:
        # pytest explains a malformed expression itself, and the error's type depends on its version.
        return False


def _is_bench(name: str, /, **_: object) -> bool:
    return name == "bench"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[CaseItem]) -> None:
    benchmarks = [it for it in items if it.case.family == "bench"]
    if _is_skipped(config):
        config.hook.pytest_deselected(items=benchmarks)
        items[:] = [it for it in items if it.case.family != "bench"]
    for item in benchmarks if getattr(config.option, "benchmark_only", False) else ():
        # That option skips whatever does not use the fixture.
        item.fixturenames = ["benchmark"]  # type: ignore[attr-defined]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    if not isinstance(item, CaseItem):
        return (yield)
    item.config.stash[_RAN].append(item)
    session = getattr(item.config, "_benchmarksession", None)
    if item.case.family != "bench" or session is None:
        return (yield)
    checker: BenchChecker = item.suite.judge.checker(item.case)  # type: ignore[assignment]
    checker.plan = _plan(session)
    yield
    if (
        item.result
        and item.result.finding.measurements
        and (samples := checker.samples.pop(item.case.id, None))
    ):
        _publish(session, item, item.result, samples)
    return None


def _plan(session: Any) -> Plan:
    options = session.options
    return Plan(
        min_rounds=options["min_rounds"],
        min_time=float(options["min_time"]),
        max_time=float(options["max_time"]),
        precision=float(options.get("precision") or 0),
        confidence=float(options.get("confidence") or 0),
        warmup_iterations=options["warmup_iterations"] if options["warmup"] else 0,
        disable_gc=options["disable_gc"],
        timer=session.config.option.benchmark_timer,
        cprofile_loops=(options["cprofile_loops"] or 1) if options["cprofile"] else 0,
        disabled=session.disabled,
    )


def _publish(session: Any, item: CaseItem, result: Result, samples: Samples) -> None:
    """Do what the `benchmark` fixture does, with rounds that were timed elsewhere."""
    from pytest_benchmark.fixture import BenchmarkFixture

    fixture = BenchmarkFixture(
        item,
        add_stats=session.benchmarks.append,
        logger=session.logger,
        warner=item.warn,
        disabled=False,
        group=item.case.action if isinstance(item.case, BenchCase) else None,
        **session.options,
    )
    # It has the times in its own form.
    extras = {
        name: it
        for name, it in result.finding.measurements.items()
        if not name.startswith(("seconds", "rounds"))
    }
    fixture.extra_info |= extras | (
        {"execution": execution} if (execution := result.finding.execution) else {}
    )
    stats = fixture._make_stats(samples.iterations)
    for seconds in samples.rounds:
        stats.update(seconds * samples.iterations)
    if samples.profile:
        fixture._save_cprofile(SimpleNamespace(create_stats=lambda: None, stats=samples.profile))


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_json(config: pytest.Config, output_json: dict[str, Any]) -> None:
    """Add the implementation, the hardware and the cases that were not timed, for `compare` and `report`."""
    items = config.stash[_RAN]
    suite, results = items[0].suite, [it.result for it in items if it.result]
    options, selected = suite.options, items[0].session.testscollected
    run = Run(
        redactor=suite.redactor,
        profile=suite.worker.profile,
        results=results,
        selected=selected,
        pedantic=options.pedantic,
        hardware=hardware(suite.worker, results),
    )
    timed = {it["name"] for it in output_json["benchmarks"]}
    report = json.loads(render_report(run))
    output_json[EMBEDDED] = report | {"cases": [case for case in report["cases"] if case["id"] not in timed]}
