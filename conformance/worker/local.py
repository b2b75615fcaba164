"""The suite's own process in the place of a worker, for debuggers and coverage. No limit is enforced."""

import pickle
import sys
import threading
import warnings
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.device import device_fault
from tensorproof.conformance.core.replies import Limits
from tensorproof.conformance.core.stacks import WATCHER
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.worker.calls import reply_of
from tensorproof.conformance.worker.pipes import plain_reply

OnError = Callable[[BaseException], None]
AroundTask = Callable[[], AbstractContextManager[object]]

# The filters of warnings belong to the whole process, and hooks need not be safe for threads.
_ONE_CALL = threading.RLock()


class ThisProcess:
    def __init__(self, search_path: Sequence[str], adapter: object) -> None:
        self._on_error: OnError | None = None
        self._around_task: AroundTask = nullcontext
        self.subject = Subject(adapter)
        # NumPy's defaults, as in a fresh process, until the subject sets its own.
        self._numpy_errors: dict[str, Any] = {"all": "warn", "under": "ignore"}
        self._added_paths = [folder for folder in search_path if folder not in sys.path]
        sys.path.extend(self._added_paths)

    def call(self, task: Callable[..., Any], arguments: tuple[Any, ...], limits: Limits) -> Any:
        """Copies go both ways, as through a pipe. Otherwise a hook could change what it is compared with."""
        copies = pickle.loads(pickle.dumps(arguments, protocol=5))
        with _ONE_CALL, warnings.catch_warnings():
            # Under the host's "error", a warning would pass for a refusal.
            warnings.simplefilter("ignore")
            watching = WATCHER.set(self._see)
            try:
                reply = reply_of(lambda: self._run(task, copies))
            finally:
                WATCHER.reset(watching)
        return pickle.loads(plain_reply(device_fault() or reply))

    @contextmanager
    def debugged(
        self, on_error: OnError | None = None, around_task: AroundTask = nullcontext
    ) -> Iterator[None]:
        """Meanwhile, show each exception of the subject's to `on_error`, and run each task in a context."""
        self._on_error, self._around_task = on_error, around_task
        try:
            yield
        finally:
            self._on_error, self._around_task = None, nullcontext

    def forget(self) -> None:
        """As much of a fresh start as there can be here."""
        self.subject.held = None

    def stop(self) -> None:
        # By identity, since the host may have the same folder there.
        sys.path[:] = _without(sys.path, self._added_paths)

    def _run(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        before = list(sys.path)
        with np.errstate(**self._numpy_errors), self._around_task():
            try:
                return task(self.subject, *arguments)
            finally:
                self._numpy_errors = dict(np.geterr())
                if task is Subject.load:
                    self._added_paths += _without(sys.path, before)

    def _see(self, error: BaseException) -> None:
        if isinstance(error, _ways_out()):
            raise error
        if self._on_error:
            self._on_error(error)


def _without(folders: Sequence[str], others: Sequence[str]) -> list[str]:
    return [folder for folder in folders if not any(folder is other for other in others)]


def _ways_out() -> tuple[type[BaseException], ...]:
    """What the user, a debugger or the test runner raises inside a hook to end the run.

    A skip is not among them, since it would hide the failures that came before it.
    """
    pytest = sys.modules.get("pytest")
    of_pytest = [way.Exception for way in (pytest.exit, pytest.fail)] if pytest else []
    return KeyboardInterrupt, BdbQuit, *of_pytest
