"""Progress on a terminal: the cases done, the failures so far, and what is running."""

import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pytest

from tensorproof.conformance.core.progress import ACTIVITY
from tensorproof.reference.text import counted, printable

_REDRAW_SECONDS = 0.25
# A case that is over sooner needs no more than its id.
_LONG_SECONDS = 1
# Room for the terminal's echo of Ctrl-C, and the last column, where terminals differ on when to wrap.
_MARGIN = 3
# For a terminal that does not say.
_USUAL_WIDTH = 80


def show_progress(config: pytest.Config, shares_terminal: bool) -> None:
    """With `shares_terminal` the subject or a debugger may write there at any time."""
    ACTIVITY.is_claimed = True
    config.add_cleanup(lambda: setattr(ACTIVITY, "is_claimed", False))
    # Some CI services give a job a terminal, and keep all that is written to it.
    is_logged = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if is_logged or hasattr(config, "workerinput") or not sys.stdout.isatty():
        return
    can_redraw = not shares_terminal and os.environ.get("TERM") != "dumb"
    config.pluginmanager.register(StatusLine() if can_redraw else CountsAtTheEdge())


class Counts:
    """Keeps the counts, from the reports of this process or of xdist's."""

    def __init__(self) -> None:
        self._done: set[str] = set()
        self._failed: set[str] = set()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session
        self._reporter: Any = session.config.pluginmanager.getplugin("terminalreporter")
        if self._reporter is None:
            session.config.pluginmanager.unregister(self)
            return
        self._writer = session.config.get_terminal_writer()
        # Then pytest gives each case a line of its own.
        self._is_verbose = self._reporter.showlongtestinfo

    def _count(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._done.add(report.nodeid)
        if report.failed:
            self._failed.add(report.nodeid)

    def _counts(self) -> str:
        done = f"{len(self._done)}/{self._session.testscollected}"
        return f"{done}, {len(self._failed)} failed" if self._failed else done


class CountsAtTheEdge(Counts):
    """Where nothing can be taken back, the counts end each of pytest's lines."""

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        before = len(self._done)
        self._count(report)
        if len(self._done) == before:
            return
        counts = f" [{self._counts()}]"
        is_full = self._writer.width_of_current_line + len(counts) + _MARGIN >= _width()
        if self._is_verbose or len(self._done) == self._session.testscollected:
            self._writer.write(counts, flush=True)
        elif is_full:
            self._writer.line(counts)


class StatusLine(Counts):
    """One line in the place of pytest's dots, or with -v the rest of the running case's line.

    It stands to the right of the cursor, and is wiped whenever pytest may write.
    """

    def __init__(self) -> None:
        super().__init__()
        # When each of the running cases began, oldest first. Under xdist there are several.
        self._running: dict[str, float] = {}
        self._shown = ""
        self._drawing = threading.RLock()
        self._ended = threading.Event()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not self._is_verbose:
            self._reporter.showfspath = False
        threading.Thread(target=self._keep_drawing, daemon=True).start()
        try:
            return (yield)
        finally:
            with self._drawing, suppress(OSError):
                self._ended.set()
                self._show("")
                if not self._is_verbose and (self._done or self._running):
                    self._writer.write(self._counts(), flush=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        category, _letter, word = yield
        return category, "", word

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> Generator[None]:
        with self._wiped():
            self._running[nodeid], ACTIVITY.calls = time.monotonic(), 0
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        with self._wiped():
            self._count(report)
            if report.nodeid in self._done:
                self._running.pop(report.nodeid, None)
            yield

    @pytest.hookimpl(wrapper=True, tryfirst=True, optionalhook=True)
    def pytest_testnodedown(self) -> Generator[None]:
        with self._wiped():
            yield

    @contextmanager
    def _wiped(self) -> Iterator[None]:
        with self._drawing:
            self._show("")
            yield
            self._draw()

    def _keep_drawing(self) -> None:
        while not self._ended.wait(_REDRAW_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._drawing:
            if self._running and not self._ended.is_set():
                self._show(self._status())

    def _status(self) -> str:
        nodeid, began = next(iter(self._running.items()))
        details = _details(time.monotonic() - began)
        if self._is_verbose:
            return " ".join([f" [{self._counts()}]", ", ".join(details)]).rstrip()
        # A codec's name may have letters of any width.
        case_id = printable(nodeid.partition("::")[2]).encode("ascii", "replace").decode()
        if others := len(self._running) - 1:
            details.append(f"and {others} more")
        return f"{self._counts()}  {', '.join([case_id, *details])}"

    def _show(self, text: str) -> None:
        """Spaces, backspaces and carriage returns are all that it takes, and every terminal has them."""
        width = _width()
        column = self._writer.width_of_current_line % width
        room = max(width - column - _MARGIN, 0)
        if (text := text[:room]) == self._shown:
            return
        padded, self._shown = text.ljust(min(len(self._shown), room)), text
        # The terminal may have hung up, which pytest finds out for itself.
        with suppress(OSError):
            sys.stdout.write(padded + "\b" * len(padded) if column else f"\r{padded}\r")
            sys.stdout.flush()


def _details(seconds: float) -> list[str]:
    if seconds < _LONG_SECONDS:
        return []
    elapsed = f"{seconds:.0f} s"
    if total := ACTIVITY.bytes_total:
        return [f"{100 * ACTIVITY.bytes_done // total}%", elapsed]
    return [counted(ACTIVITY.calls, "call"), elapsed] if ACTIVITY.calls else [elapsed]


def _width() -> int:
    """pytest takes any terminal for at least 40 columns wide."""
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or _USUAL_WIDTH
    except OSError:
        return _USUAL_WIDTH
