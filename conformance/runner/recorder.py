"""Gathering the results of a run, from this process or from xdist's, and acting on them at its end."""

from collections.abc import Generator
from copy import copy
from pathlib import Path
from typing import Any

import pytest

from tensorproof.conformance.core.results import Result
from tensorproof.conformance.runner.endings import trouble_in
from tensorproof.conformance.runner.github import CONCLUSION
from tensorproof.conformance.runner.items import TROUBLE, read_payload
from tensorproof.conformance.session.groups import Group, failure_groups
from tensorproof.conformance.session.known.records import UPDATE, VERSION
from tensorproof.conformance.session.report import Run, render_report
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.session.summary import summary_lines
from tensorproof.conformance.session.verdict import NOTHING_CHECKED
from tensorproof.reference.storage.atomic import is_out_of_space, write_atomically
from tensorproof.reference.text import abridged, printable

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Recorder:
    def __init__(self, suite_run: Session, config: pytest.Config) -> None:
        self._suite_run = suite_run
        self._config = config
        self._results: dict[str, Result] = {}
        # pytest's reports of the cases that failed, by id.
        self._failed: dict[str, pytest.TestReport] = {}
        self._every_failure: list[pytest.TestReport] = []
        self._unchecked: dict[str, None] = {}
        # Why the run could not go on. pytest prints it.
        self._trouble = ""
        self._run: Run | None = None
        self._last_lines: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._trouble = self._trouble or getattr(report, TROUBLE, "")
        if payload := read_payload(report):
            result, unchecked = payload
            self._results[result.id] = result
            self._unchecked |= dict.fromkeys(unchecked)
            if result.fails:
                self._failed[result.id] = report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._config.option.collectonly:
            return
        results = [self._results[case.id] for case in self._suite_run.cases if case.id in self._results]
        self._run = self._conclude(session, results)
        self._config.stash[CONCLUSION] = (self._suite_run, self._run, self._last_lines)
        if session.exitstatus in _GREEN and NOTHING_CHECKED in self._run.problems:
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        elif session.exitstatus in _GREEN and self._run.problems:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if report := self._config.option.report:
            self._write(session, report, render_report(self._run))
        if path := self._suite_run.options.known_failures:
            self._finish_known_failures(session, path, self._run)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_terminal_summary")
    def pytest_terminal_summary_of_failures(self, terminalreporter: Any) -> Generator[None]:
        """Have pytest print one example for each group of failures. Its counts and JUnit keep them all."""
        failed = terminalreporter.stats.get("failed", [])
        self._every_failure, ours = list(failed), set(map(id, self._failed.values()))
        groups = [] if self._trouble else failure_groups(self._run.results if self._run else ())
        failed[:] = [*map(self._example, groups), *(report for report in failed if id(report) not in ours)]
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        # pytest has printed its failures by now.
        terminalreporter.stats.get("failed", [])[:] = self._every_failure
        if self._run and not self._trouble:
            self._summarize(terminalreporter, self._run)
        if paths := self._config.option.file_or_dir:
            named = " ".join(abridged(paths, 3))
            terminalreporter.write_line(
                printable(
                    f"not run: {named}. With --impl, pytest runs tensorproof's cases in place of your tests."
                ),
                yellow=True,
            )

    def _summarize(self, terminalreporter: Any, run: Run) -> None:
        title = " ".join(filter(None, ["tensorproof:", self._suite_run.redactor.impl, run.profile.version]))
        terminalreporter.write_sep("=", printable(title))
        for line in [*summary_lines(run), *self._last_lines]:
            terminalreporter.write_line(printable(self._suite_run.redactor.without_secrets(line)))

    def _example(self, group: Group) -> pytest.TestReport:
        report = copy(self._failed[group.example.id])
        report.longrepr = self._suite_run.example_of(group)
        return report

    def _conclude(self, session: pytest.Session, results: list[Result]) -> Run:
        trouble, selected = self._trouble, session.testscollected
        if not trouble:
            try:
                is_broken_off = session.exitstatus not in _GREEN
                return self._suite_run.conclude(results, selected, self._unchecked, is_broken_off)
            except OSError as error:
                trouble = trouble_in(error)
        session.exitstatus = pytest.ExitCode.INTERRUPTED
        return self._suite_run.describe(results, selected, self._unchecked, [trouble])

    def _finish_known_failures(self, session: pytest.Session, path: Path, run: Run) -> None:
        if not self._suite_run.options.update_known_failures:
            if self._suite_run.known.version < VERSION:
                self._last_lines.append(f"{path} is of version 1; {UPDATE} adds what works, and the causes")
            return
        if self._trouble:
            return
        try:
            update = self._suite_run.update_of(run)
        except OSError as error:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            self._last_lines.append(f"error: {path} is left as it was: {trouble_in(error)}")
            return
        if self._write(session, path, update.data):
            self._last_lines += update.notes()

    def _write(self, session: pytest.Session, path: Path, data: bytes) -> bool:
        try:
            write_atomically(path, data)
        except OSError as error:
            self._last_lines.append(f"error: cannot write {path}: {error.strerror}")
            is_full = is_out_of_space(error) or self._trouble
            session.exitstatus = pytest.ExitCode.INTERRUPTED if is_full else pytest.ExitCode.USAGE_ERROR
            return False
        self._last_lines.append(f"wrote {path}")
        return True
