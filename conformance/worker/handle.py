"""The suite's handle on the subject: a worker that lives across cases and is replaced when lost."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from tensorproof.conformance.core.replies import Fault, Limits, Refusal, SetupError
from tensorproof.conformance.core.results import Raised
from tensorproof.conformance.subjects.clashes import refuse_clashes
from tensorproof.conformance.subjects.objects import pickled
from tensorproof.conformance.subjects.own_arrays import OwnArrays
from tensorproof.conformance.subjects.programs.settings import is_program
from tensorproof.conformance.subjects.subject import Profile, Request, Subject
from tensorproof.conformance.worker.local import ThisProcess
from tensorproof.conformance.worker.process import WorkerProcess
from tensorproof.conformance.worker.tray import Tray
from tensorproof.generators.builders.safetensors import file_of

P = ParamSpec("P")
R = TypeVar("R")

IMPORT_LIMITS = Limits(seconds=120, memory=4 * 2**30)
# With less room than this for temporary files, no refusal can be believed.
LEAST_ROOM = 2**20


class Worker:
    def __init__(
        self,
        impl: str,
        search_path: Sequence[str],
        seconds: float = 10,
        hooks: Sequence[str] = (),
        temporary_folder: str | None = None,
        *,
        adapter: object = None,
        isolate: bool = True,
    ) -> None:
        """`seconds` is the time limit for one call. The scratch folder is made in `temporary_folder`.

        With an `adapter`, `impl` is only its name. Without `isolate`, Python hooks run in this process.
        """
        sent = pickled(adapter) if isolate and adapter is not None else b""
        self.impl = impl
        # The hooks that the present process has already run once.
        self.warm: set[str] = set()
        # What sanitizers said when servers were closed.
        self.last_words: list[str] = []
        self._has_idle_servers = False
        self._search_path = search_path
        # A fresh process must find the subject where the first did, wherever the host has gone since.
        self._folder = os.getcwd()
        self._import_limits = replace(IMPORT_LIMITS, seconds=max(IMPORT_LIMITS.seconds, seconds))
        self._process: WorkerProcess | ThisProcess | None = None
        self._serial = count()
        self.scratch = Path(tempfile.mkdtemp(prefix="tensorproof-", dir=temporary_folder))
        self._request = Request(impl, tuple(hooks), self.scratch, is_first=True, pickled=sent)
        # A program's clean-up ends every child of the process that started it, so it always gets a worker.
        is_local = not isolate and (adapter is not None or not is_program(impl))
        self.local = ThisProcess(search_path, adapter) if is_local else None
        # Two, so that one can be filled while the worker reads the other. A debugger gets plain calls.
        self.trays = [] if is_local else [Tray(self.scratch / f"{name}.tray") for name in "ab"]
        try:
            if is_local and adapter is None:
                refuse_clashes(impl)
            self.require_room(LEAST_ROOM)
            self.profile = self._start()
            if self.profile.asks_for_arrays:
                self._settle_arrays(replace(IMPORT_LIMITS, seconds=2 * seconds))
        except BaseException:
            self.close()
            raise

    def call(
        self, limits: Limits, task: Callable[Concatenate[Subject, P], R], *args: P.args, **_: P.kwargs
    ) -> R | Refusal | Fault:
        if self._process is None:
            self._start()
        assert self._process
        self._has_idle_servers = False
        reply: R | Refusal | Fault = self._process.call(task, args, limits)
        is_lost = isinstance(reply, Fault) and reply.outcome.is_loss
        self._has_idle_servers = bool(self.profile.served) and not is_lost
        if isinstance(reply, OSError):
            raise reply
        if is_lost:
            self.discard()
        # Scratch paths differ from run to run, and reports should not.
        if isinstance(reply, Fault):
            return replace(reply, message=reply.message.replace(str(self.scratch), "."))
        if isinstance(reply, Refusal):
            return replace(reply, raised=self.without_scratch(reply.raised))
        return reply

    def without_scratch(self, raised: Raised) -> Raised:
        return replace(raised, message=raised.message.replace(str(self.scratch), "."))

    @contextmanager
    def file(self, data: bytes, extension: str) -> Iterator[Path]:
        """A file under a path never used before, so that no cache can carry one case into another."""
        path = self.scratch / f"{next(self._serial)}.{extension}"
        try:
            path.write_bytes(data)
            yield path
        finally:
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """An empty folder, likewise."""
        path = self.scratch / str(next(self._serial))
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def require_room(self, size: int) -> None:
        """Raises `OSError` unless so many bytes can be written. Only writing them shows a quota."""
        with self.file(bytes(size), "room"):
            pass

    def discard(self) -> None:
        """End the subject's process. The next call starts a fresh one."""
        if self.local:
            self.local.forget()
        # All the state of a program is in its servers, which are quicker to replace than the worker.
        elif not self._close_servers():
            self._stop()

    def close(self) -> None:
        self._stop()
        for tray in self.trays:
            tray.release()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _stop(self) -> None:
        try:
            self._close_servers()
        finally:
            process, self._process = self._process, None
            if process:
                process.stop()
            self.warm.clear()

    def _close_servers(self) -> bool:
        """Let them end in good order, unless a call is under way. Return whether they did."""
        if not self._has_idle_servers or not self._process:
            return False
        self._has_idle_servers = False
        said = self._process.call(Subject.close_servers, (), IMPORT_LIMITS)
        if not isinstance(said, list):
            return False
        self.last_words += said
        self.warm.clear()
        return True

    def _settle_arrays(self, limits: Limits) -> None:
        """Find out which arrays a look-alike module has. If that fails, the cases will say why."""
        with self.file(file_of(("a", "F32", (2, 3))).build(), "safetensors") as path:
            found = self.call(limits, Subject.find_arrays, path)
        if isinstance(found, OwnArrays):
            self._request = replace(self._request, arrays=found)
            profile = self.call(limits, Subject.describe, found)
            self.profile = profile if isinstance(profile, Profile) else self.profile

    def _start(self) -> Profile:
        self._process = self.local or WorkerProcess(self._search_path, self._folder)
        reply = self._process.call(Subject.load, (self._request,), self._import_limits)
        self._request = replace(self._request, is_first=False)
        if isinstance(reply, Profile):
            return reply
        self._stop()
        if isinstance(reply, SetupError):
            raise reply
        output = f"\n{reply.output}" if isinstance(reply, Fault) and reply.output else ""
        raise SetupError(f"importing {self.impl} failed: {reply.message}{output}")
