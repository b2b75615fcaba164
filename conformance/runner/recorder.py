"""Gathering the results of a run, from this process or from xdist's, and acting on them at its end."""

import shutil
from typing import Any

import pytest

from tensorproof.conformance.hardware import hardware
from tensorproof.conformance.outcomes import Outcome, Result
from tensorproof.conformance.report import Run, render_report
from tensorproof.conformance.run import Suite
from tensorproof.conformance.runner.items import read_payload
from tensorproof.conformance.summary import summary_lines
from tensorproof.reference.atomic import write_atomically
from tensorproof.reference.text import brief, counted, printable, suggestion

_SHOWN_ORPHANS = 10


class Recorder:
    def __init__(self, suite: Suite, config: pytest.Config) -> None:
        self._suite = suite
        self._config = config
        self._results: dict[str, Result] = {}
        self._unchecked: dict[str, None] = {}
        self._run: Run | None = None
        self._written: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if payload := read_payload(report):
            result, unchecked = payload
            self._results[result.id] = result
            self._unchecked |= dict.fromkeys(unchecked)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.collectonly:
            return
        problems = self._orphans()
        results = [self._results[case.id] for case in self._suite.cases if case.id in self._results]
        outcomes = {result.outcome for result in results}
        # Listing the failure of a basic case as known must not turn a run that it blocks green.
        is_blocked = Outcome.BLOCKED in outcomes and not outcomes & {Outcome.PASS, Outcome.ADVISORY}
        checked_nothing = is_blocked or all(outcome.is_unchecked for outcome in outcomes)
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            if checked_nothing:
                problems.append("this run checked nothing")
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
            elif problems:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._run = self._describe(results, session.testscollected, problems)
        try:
            self._write(self._run)
        except OSError as error:
            problems.append(f"could not write the results: {error}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._run is None:
            return
        title = " ".join(filter(None, ["tensorproof:", self._run.impl, self._run.profile.version]))
        terminalreporter.write_sep("=", printable(title))
        for line in [*summary_lines(self._run, max(shutil.get_terminal_size().columns, 60)), *self._written]:
            terminalreporter.write_line(printable(line))

    def _describe(self, results: list[Result], selected: int, problems: list[str]) -> Run:
        suite = self._suite
        chosen = {"-m": self._config.option.markexpr, "-k": self._config.option.keyword}
        deselected = [f"the cases outside {flag} {text!r}" for flag, text in chosen.items() if text]
        unnamed = [f"-m {it}" for it in suite.unnamed_markers(self._config.option.markexpr)]
        deselected += [f"{' and '.join(unnamed)} (run only when named)"] * bool(unnamed)
        not_checked = [*suite.missing_hooks(), *self._unchecked, *deselected]
        options = suite.options
        notes = suite.judge.notes(results)
        return Run(
            options.impl,
            suite.worker.profile,
            results,
            selected,
            options.pedantic,
            not_checked,
            problems,
            notes,
            hardware(suite.worker, results),
            {
                it.id: suite.again(suite.judge.cases[it.id], it.outcome)
                for it in results
                if it.outcome.fails(pedantic=True) or it.outcome is Outcome.ADVISORY
            },
        )

    def _orphans(self) -> list[str]:
        options = self._suite.options
        lines = [] if options.update_known_failures else self._suite.known.orphans(self._suite.judge.cases)
        problems = [
            f"{options.known_failures}, line {line.number}: {brief(line.pattern)} matches no case."
            + suggestion(line.pattern, self._suite.judge.cases)
            for line in lines[:_SHOWN_ORPHANS]
        ]
        return problems + [f"so do {counted(len(lines) - len(problems), 'more line')}"] * (
            len(lines) > len(problems)
        )

    def _write(self, run: Run) -> None:
        options = self._suite.options
        if report := self._config.option.report:
            write_atomically(report, render_report(run))
            self._written.append(f"wrote {report}")
        if options.update_known_failures and options.known_failures:
            outcomes = {result.id: result.outcome for result in run.results}
            text = self._suite.known.updated(outcomes, self._suite.judge.cases, options.pedantic)
            write_atomically(options.known_failures, text.encode(errors="surrogateescape"))
            self._written.append(f"wrote {options.known_failures}")
