"""Under GitHub Actions, the end of a run as annotations and a step summary, whatever ended it."""

import os
import secrets
import sys
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tensorproof.conformance.runner.items import PAYLOAD
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.reference.text import printable

if TYPE_CHECKING:
    from tensorproof.conformance.session.report import Run
    from tensorproof.conformance.session.session import Session

# The session, its run, and the lines about the files that it wrote or could not write.
CONCLUSION = pytest.StashKey[tuple["Session", "Run", Sequence[str]]]()
_ERROR = "error: "


class WorkflowStep:
    """Give `plugins` to pytest, and its exit code to `finish`. xdist's workers get no such plugin."""

    def __init__(self, impl: str) -> None:
        self.plugins = [self] if os.environ.get("GITHUB_ACTIONS") == "true" else []
        self._impl = impl
        self._stash = pytest.Stash()
        # What makes the run red, and is known only to pytest.
        self._reasons: list[str] = []
        # Until it sees this word, the runner obeys no command.
        self._resume = ""

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, object, object]:
        return (yield from self._noting_errors())

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        self._stash = config.stash
        if config.option.no_isolate:
            # The subject then prints to the log itself, past `printable`.
            self._resume = secrets.token_hex(16)
            _send([f"::stop-commands::{self._resume}"])
        return (yield from self._noting_errors())

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._reasons.append(str(excinfo.value) or "the run was interrupted")

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._reasons.append(f"internal error: {excinfo.exconly()}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not hasattr(report, PAYLOAD):
            self._reasons.append(f"{report.nodeid} ended without a result; the log says why")

    def finish(self, code: int, *reasons: str) -> None:
        """`code` is pytest's exit code, which nothing here changes. Only the first call counts."""
        if not self.plugins:
            return
        self.plugins = []
        if self._resume:
            _send([f"::{self._resume}::"])
        # Such as --help and --collect-only, which have no verdict.
        if code == pytest.ExitCode.OK and CONCLUSION not in self._stash:
            return
        self._reasons += reasons
        self._publish(code)

    def _publish(self, code: int) -> None:
        from tensorproof.conformance.session.github.annotations import annotations, command
        from tensorproof.conformance.session.github.faults import faults_of
        from tensorproof.conformance.session.github.step_summary import append_summary, summary_blocks

        session, run, last_lines = self._stash.get(CONCLUSION, (None, None, ()))
        workspace = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve()
        faults = faults_of(session, run, workspace) if session and run else []
        reasons = [
            *self._reasons,
            *(line.removeprefix(_ERROR) for line in last_lines if line.startswith(_ERROR)),
            *(run.problems if run else ()),
        ]
        if code != pytest.ExitCode.OK and not faults and not reasons:
            reasons = [f"pytest ended with the exit code {int(code)}; the log says why"]
        redactor = run.redactor if run else Redactor(self._impl)
        reasons = [printable(redactor.public(reason)) for reason in dict.fromkeys(reasons)]
        _send(annotations(faults, reasons))
        if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
            return
        version = run.profile.version if run else None
        subject = redactor.public(" ".join(filter(None, [redactor.impl, version])))
        try:
            append_summary(Path(path), list(summary_blocks(subject, code, run, faults, reasons)))
        except OSError as error:
            _send(
                [command("warning", f"cannot write the step summary: {error.strerror}", title="tensorproof")]
            )

    def _noting_errors(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except pytest.UsageError as error:
            self._reasons += map(str, error.args)
            raise
        except Exception as error:
            # pytest gives no exit code then, as when it cannot write its own outputs.
            self.finish(pytest.ExitCode.INTERNAL_ERROR, f"{type(error).__name__}: {error}")
            raise


def _send(commands: Sequence[str]) -> None:
    """The runner reads UTF-8, whatever Python's encoding is. A command must begin its line."""
    text = "".join(f"\n{line}" for line in commands) + "\n" * bool(commands)
    # A log that is gone must not cost the exit code.
    with suppress(OSError):
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
