"""The part of the suite's pytest run that takes pytest-benchmark's options and gives it the rounds."""

import json
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, cast

import pytest

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.runner.items import CaseItem
from tensorproof.conformance.session.hardware import hardware
from tensorproof.conformance.session.report import EMBEDDED, Run, render_report
from tensorproof.conformance.session.selection import MarkerExpression
from tensorproof.conformance.session.session import Session

if TYPE_CHECKING:
    from tensorproof.conformance.suites.bench.checker import BenchChecker
    from tensorproof.generators.bench.cases import BenchCase


def apply_options(config: pytest.Config) -> None:
    option = config.option
    if getattr(option, "benchmark_only", False):
        option.markexpr = f"bench and ({option.markexpr})" if option.markexpr else "bench"
    if getattr(option, "dist", "no") != "no" and _asks_for_benchmarks(option) and not _is_untimed(option):
        raise pytest.UsageError("benchmarks cannot run under xdist, whose processes disturb them; drop -n")


def is_skipped(item: CaseItem) -> bool:
    return _is_benchmark(item) and _skips_benchmarks(item.config.option)


def prepare(item: CaseItem) -> None:
    if _is_benchmark(item) and getattr(item.config.option, "benchmark_only", False):
        # That option skips whatever does not use the fixture.
        item.fixturenames = ["benchmark"]  # type: ignore[attr-defined]


def connect(config: pytest.Config, session: Session, items: list[CaseItem]) -> None:
    """A run without benchmarks, or with -p no:benchmark, has nothing to do with pytest-benchmark."""
    if config.pluginmanager.hasplugin("benchmark") and any(_is_benchmark(item) for item in items):
        config.pluginmanager.register(Bridge(config, session, items))


class Bridge:
    def __init__(self, config: pytest.Config, session: Session, items: list[CaseItem]) -> None:
        from tensorproof.conformance.runner.benchmark_internals import BenchmarkSession

        self._benchmarks = BenchmarkSession(config)
        self._session = session
        self._items = items

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: CaseItem) -> Generator[None]:
        if not _is_benchmark(item):
            return (yield)
        checker = cast("BenchChecker", self._session.judge.checker(item.case))
        checker.plan = self._benchmarks.plan
        yield
        samples = checker.samples.pop(item.case.id, None)
        if samples and item.result and item.result.finding.measurements:
            try:
                self._benchmarks.publish(
                    item, cast("BenchCase", item.case).action, _extras(item.result.finding), samples
                )
            except pytest.UsageError as error:
                item.end_the_run(str(error))
        return None

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_json(self, output_json: dict[str, Any]) -> None:
        """Add the subject, the hardware and the cases that were not timed, for `compare` and `report`."""
        session, results = self._session, [item.result for item in self._items if item.result]
        run = Run(
            redactor=session.redactor,
            profile=session.worker.profile,
            results=results,
            selected=len(self._items),
            pedantic=session.options.pedantic,
            label=session.options.label,
            commit=session.commit,
            hardware=hardware(session.worker, results),
        )
        timed = {benchmark["name"] for benchmark in output_json["benchmarks"]}
        report = json.loads(render_report(run))
        output_json[EMBEDDED] = report | {
            "cases": [case for case in report["cases"] if case["id"] not in timed]
        }


def _is_benchmark(item: CaseItem) -> bool:
    return item.case.family == "bench"


def _extras(finding: Finding) -> dict[str, object]:
    """pytest-benchmark has the times in its own form."""
    extras: dict[str, object] = {
        name: figure
        for name, figure in finding.measurements.items()
        if not name.startswith(("seconds", "rounds"))
    }
    return extras | {"execution": finding.execution} if finding.execution else extras


def _skips_benchmarks(option: Any) -> bool:
    return getattr(option, "benchmark_skip", False) and not getattr(option, "benchmark_only", False)


def _is_untimed(option: Any) -> bool:
    is_disabled = getattr(option, "benchmark_disable", False) and not getattr(
        option, "benchmark_enable", False
    )
    return is_disabled or _skips_benchmarks(option)


def _asks_for_benchmarks(option: Any) -> bool:
    if any(case_id.startswith("bench.") for case_id in option.case):
        return True
    try:
        return "bench" in option.markexpr and MarkerExpression(option.markexpr).holds_for({"bench"})
    except SetupError:
        # pytest explains a malformed expression itself.
        return False
