"""Starting the interpreter of a worker, ahead of need where a run allows that.

This imports little, so that the first one can start before the suite's process has loaded anything else.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tensorproof.conformance.subjects.supervisor import Supervised, kill_all
from tensorproof.conformance.worker.growth import Growth

_START = (
    "import gc, json, sys; gc.disable(); sys.path[:] = json.loads(sys.argv.pop());"
    "from tensorproof.conformance.worker.serve import main; gc.freeze(); gc.enable();"
    "main(int(sys.argv.pop()))"
)


class Interpreter:
    """A fresh one, never a fork: CUDA, macOS and Windows need that. It waits for its first request."""

    def __init__(self, search_path: Sequence[str], folder: str) -> None:
        self._surroundings = _surroundings(search_path, folder)
        # The descriptor on which it says where the subject is.
        self.stacks, stack_end = os.pipe()
        try:
            self.child = Supervised(
                [sys.executable, "-P", "-u", "-c", _START, str(stack_end), json.dumps(list(search_path))],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                pass_fds=() if sys.platform == "win32" else (stack_end,),
            )
        finally:
            os.close(stack_end)
        self.growth = Growth(self.child.process.pid)

    def can_stand_for(self, search_path: Sequence[str], folder: str) -> bool:
        """Whether it is as one would be that was started now."""
        return self.child.process.poll() is None and self._surroundings == _surroundings(search_path, folder)

    def end(self) -> None:
        """End it and all that it started."""
        process = self.child.process
        assert process.stdin
        kill_all(self.growth.children())
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        self.child.end()
        with suppress(OSError):
            process.stdin.close()
        os.close(self.stacks)


class Supply:
    """Where workers get their interpreters. A spare one has not seen the subject."""

    def __init__(self) -> None:
        self._spare: Interpreter | None = None
        self._keeps_a_spare = False
        self._taken = 0
        self._lock = threading.Lock()

    @contextmanager
    def ahead(self) -> Iterator[None]:
        """Start the first interpreter now. Once a worker has been replaced, keep one ready for the next time.

        Only for a run's own process: a host does not expect idle children.
        """
        self._keeps_a_spare, self._taken = True, 0
        # If there is trouble, the start that is needed will report it.
        with suppress(OSError):
            self._spare = Interpreter(list(map(str, sys.path)), os.getcwd())
        try:
            yield
        finally:
            self._keeps_a_spare = False
            self.end_spare()

    def take(self, search_path: Sequence[str], folder: str) -> Interpreter:
        with self._lock:
            if self._spare and not self._spare.can_stand_for(search_path, folder):
                self.end_spare()
            taken, self._spare = self._spare or Interpreter(search_path, folder), None
            self._taken += 1
            if self._keeps_a_spare and self._taken > 1:
                with suppress(OSError):
                    self._spare = Interpreter(search_path, folder)
            return taken

    def end_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            assert spare.child.process.stdout
            spare.end()
            spare.child.process.stdout.close()


def _surroundings(search_path: Sequence[str], folder: str) -> object:
    # pytest changes its own variables from test to test.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return list(search_path), folder, variables


INTERPRETERS = Supply()
