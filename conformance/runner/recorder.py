"""Gathering the results of a run, from this process or from xdist's, and acting on them at its end."""

import shutil
from collections.abc import Generator
from copy import copy
from pathlib import Path
from typing import Any

import pytest

from tensorproof.conformance.core.results import Finding, Result
from tensorproof.conformance.runner.endings import trouble_in
from tensorproof.conformance.runner.items import TROUBLE, read_payload
from tensorproof.conformance.runner.options import selection_of
from tensorproof.conformance.session.groups import Group, failure_groups
from tensorproof.conformance.session.hardware import hardware
from tensorproof.conformance.session.known.records import UPDATE, VERSION
from tensorproof.conformance.session.known.updating import Update
from tensorproof.conformance.session.message import failure_message
from tensorproof.conformance.session.report import Run, render_report
from tensorproof.conformance.session.session import Suite
from tensorproof.conformance.session.summary import summary_lines
from tensorproof.conformance.session.verdict import checked_nothing, problems_of
from tensorproof.reference.storage.atomic import is_out_of_space, write_atomically
from tensorproof.reference.text import counted, printable

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Recorder:
    def __init__(self, suite: Suite, config: pytest.Config) -> None:
        self._suite = suite
        self._config = config
        self._results: dict[str, Result] = {}
        # pytest's reports of the cases that failed, by id.
        self._failed: dict[str, pytest.TestReport] = {}
        self._every_failure: list[pytest.TestReport] = []
        self._unchecked: dict[str, None] = {}
        # Why the run could not go on. pytest prints it.
        self._trouble = ""
        # The cases outside the selection that blocked some in it. An update lists their failures too.
        self._blockers: dict[str, Finding] = {}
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
        results = [self._results[case.id] for case in self._suite.cases if case.id in self._results]
        problems = [self._trouble] if self._trouble else self._problems(session, results)
        if self._trouble:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif session.exitstatus in _GREEN and checked_nothing(results):
            problems.append("this run checked nothing")
            session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        elif session.exitstatus in _GREEN and problems:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        self._run = self._describe(results, session.testscollected, problems)
        if report := self._config.option.report:
            self._write(session, report, render_report(self._run))
        if path := self._suite.options.known_failures:
            self._finish_known_failures(session, path, results)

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
        if self._run is None or self._trouble:
            return
        title = " ".join(filter(None, ["tensorproof:", self._suite.redactor.impl, self._run.profile.version]))
        terminalreporter.write_sep("=", printable(title))
        width = max(shutil.get_terminal_size().columns, 60)
        for line in [*summary_lines(self._run, width), *self._last_lines]:
            terminalreporter.write_line(printable(self._suite.redactor.without_secrets(line)))

    def _example(self, group: Group) -> pytest.TestReport:
        """With paths in full, since the terminal is this machine's."""
        result, report = group.example, copy(self._failed[group.example.id])
        case = self._suite.judge.cases[result.id]
        message = failure_message(case, result, self._suite.again(case, result.outcome))
        if others := len(group.failures) - 1:
            message += f"\n  and     {counted(others, 'more failure')} of this group"
        report.longrepr = self._suite.redactor.without_secrets(message)
        return report

    def _problems(self, session: pytest.Session, results: list[Result]) -> list[str]:
        is_complete = len(results) == session.testscollected
        try:
            self._blockers = self._suite.unselected_blockers(results) if is_complete else {}
            return problems_of(self._suite, results, is_complete)
        except OSError as error:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            return [trouble_in(error)]

    def _describe(self, results: list[Result], selected: int, problems: list[str]) -> Run:
        suite = self._suite
        chosen = {"-m": self._config.option.markexpr, "-k": self._config.option.keyword}
        deselected = [f"the cases outside {flag} {text!r}" for flag, text in chosen.items() if text]
        unnamed = [f"-m {it}" for it in suite.unnamed_markers(self._config.option.markexpr)]
        deselected += [f"{' and '.join(unnamed)} (run only when named)"] * bool(unnamed)
        return Run(
            redactor=suite.redactor,
            profile=suite.worker.profile,
            results=results,
            selected=selected,
            pedantic=suite.options.pedantic,
            selection=selection_of(self._config),
            not_checked=[*suite.missing_hooks(), *self._unchecked, *deselected],
            problems=problems,
            notes=suite.judge.notes(results),
            hardware=hardware(suite.worker, results),
            again={
                result.id: suite.again(suite.judge.cases[result.id], result.outcome)
                for result in results
                if result.fails or result.outcome.is_remarkable
            },
        )

    def _finish_known_failures(self, session: pytest.Session, path: Path, results: list[Result]) -> None:
        suite = self._suite
        if not suite.options.update_known_failures:
            if suite.known.version < VERSION:
                self._last_lines.append(f"{path} is of version 1; {UPDATE} adds what works, and the causes")
            return
        if self._trouble:
            return
        update = Update(
            known=suite.known,
            findings=self._blockers | {result.id: result.finding for result in results},
            hooks=suite.worker.profile.hooks,
            catalogue=suite.judge.cases,
            pedantic=suite.options.pedantic,
        )
        if self._write(session, path, update.text.encode(errors="surrogateescape")):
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
