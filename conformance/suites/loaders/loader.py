"""Giving files to a loader hook, and seeing that it leaves them alone."""

import errno
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorproof.conformance.arrays.snapshot import Snapshot
from tensorproof.conformance.core.replies import Fault
from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.core.work import CAPPED_ODD_FILE, FIRST_CALL, ODD_FILE, REAL_HEADER, Work
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.hook import Hook
from tensorproof.conformance.suites.loaders import tasks
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import SHARDS, FileCase, Format
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.loaders.duties import Duty

# A file system may have no links, or may not take some name in a set of files.
_NO_SUCH_FILES = (errno.EPERM, errno.EOPNOTSUPP, errno.EINVAL, errno.EILSEQ, errno.ENAMETOOLONG)


@dataclass(frozen=True)
class Attempt:
    """What came back, and the index of an input file that is no longer as it was written."""

    reply: Any
    changed: int | None


class Loader:
    """One format's hook, and what has been learned about it."""

    def __init__(self, hook: Hook, container: Format) -> None:
        self.hook = hook
        self.worker = hook.worker
        self.format = container
        self.declares = hook.declares
        self.is_blind = container.hook in self.worker.profile.blind
        self.gave_metadata = False
        self.gave_tensors = False
        # What it has been let off, in the words of the summary.
        self._let_off: dict[str, None] = {}
        self.has_changed_a_file = False
        # None until the basic file has been tried under the cap.
        self.can_cap: bool | None = None
        self._basic_loads = False
        basic = CATALOGUE[container.basic]
        assert isinstance(basic, FileCase)
        self._basic = next(basic.samples()).data

    def load(self, files: list[bytes | Tree], valid: bool, is_real_size: bool = False) -> Attempt:
        """Load one file, or two in turn."""
        task = tasks.load if len(files) == 1 else tasks.load_two
        if files == [self._basic] and self.format.hook not in self.worker.warm:
            return self._first_call()
        self.warm_up()
        # The cap counts thread stacks, and a valid file may start a pool of hundreds.
        if valid:
            return self._call(task, files, REAL_HEADER if is_real_size else self.hook.work)
        # A hook that breaks the contract on every file has not got that from this one.
        work = CAPPED_ODD_FILE if self.can_cap else ODD_FILE
        return self._call(tasks.load_odd if self._basic_loads else task, files, work)

    def load_replaced(self, old: bytes, new: bytes) -> Attempt:
        """Load a file, drop the result, put another file under the same path, and load that."""
        self.warm_up()
        with self.worker.file(old, self.format.name) as path:
            reply: object = self.hook.call(self.hook.work, tasks.load_and_drop, self.format.hook, path)
            if reply is None:
                path.unlink(missing_ok=True)
                path.write_bytes(new)
                reply = self.hook.call(self.hook.work, tasks.load, self.format.hook, path)
        return Attempt(reply, changed=None)

    def note_offsets(self, aspects: Mapping[str, bool]) -> None:
        """Remember what a reader of headers left out for a valid file. A loader's bytes show its offsets."""
        hook = self.format.hook
        if not self.declares.header_only or aspects.get("data-start", True):
            return
        if aspects["offsets"]:
            self._let_off[f"where the data starts, since {hook} gives only relative offsets"] = None
        else:
            self._let_off[f"offsets, where {hook} gives none"] = None

    def excuse(self, duty: Duty) -> Finding:
        """The finding of a reader of headers that listed a file whose fault it cannot see."""
        sign = "the file's size" if duty is Duty.NEEDS_SIZE else "a table of types"
        self._let_off[f"faults that only {sign} shows, since {self.format.hook} is header_only"] = None
        return Finding(
            Outcome.UNSUPPORTED, f"a header_only reader need not notice this: only {sign} shows it"
        )

    def unchecked(self) -> Iterator[str]:
        hook = self.format.hook
        if self.is_blind:
            yield f"what {hook} reads: without {{out}}, only accepting and refusing are judged"
        elif self.gave_tensors and not self.gave_metadata and self.format is not SHARDS:
            yield f"metadata, since {hook} returns no Checkpoint"
        yield from self._let_off
        if self.can_cap is False:
            yield f"memory that {hook} reserves but never touches, since it cannot run under a cap"

    def recover(self) -> None:
        """Replace a worker in which the basic file no longer loads."""
        if self.format.hook in self.worker.warm and not isinstance(self._first_call().reply, Snapshot):
            self._basic_loads = True
            self.worker.discard()

    def warm_up(self) -> None:
        """Keep a fresh worker's one-off costs out of the limits of whichever case comes next."""
        if self._basic_loads and self.format.hook not in self.worker.warm:
            self._first_call()
        if self._basic_loads and self.can_cap is None:
            # A subject that starts a JVM or a sanitized program fails under the cap on any file.
            self.can_cap = isinstance(self._call(tasks.load, [self._basic], CAPPED_ODD_FILE).reply, Snapshot)
            self.warm_up()

    def _first_call(self) -> Attempt:
        attempt = self._call(tasks.load, [self._basic], FIRST_CALL)
        self._basic_loads = isinstance(attempt.reply, Snapshot)
        if self._basic_loads:
            self.worker.warm.add(self.format.hook)
        return attempt

    def _call(self, task: Callable[..., Any], files: list[bytes | Tree], work: Work) -> Attempt:
        with ExitStack() as stack:
            try:
                placed = [self._place(stack, data) for data in files]
            except OSError as error:
                if error.errno not in _NO_SUCH_FILES or all(isinstance(data, bytes) for data in files):
                    raise
                return Attempt(Fault(Outcome.SKIPPED, f"this machine cannot write the input: {error}"), None)
            reply = self.hook.call(work, task, self.format.hook, *(path for path, _ in placed))
            changed = (index for index, (_, is_intact) in enumerate(placed) if not is_intact())
            attempt = Attempt(reply, next(changed, None))
        self.has_changed_a_file |= attempt.changed is not None
        if isinstance(reply, Snapshot):
            self.gave_tensors = True
            self.gave_metadata |= reply.metadata is not None
        return attempt

    def _place(self, stack: ExitStack, data: bytes | Tree) -> tuple[Path, Callable[[], bool]]:
        """The path for the hook, and a check that the input is still as it was written."""
        if isinstance(data, bytes):
            path = stack.enter_context(self.worker.file(data, self.format.name))
            return path, lambda: holds(path, data)
        root = stack.enter_context(self.worker.folder())
        entry = data.write(root)
        written = {root / name: (root / name).read_bytes() for name in data.files}
        return entry, lambda: all(holds(*pair) for pair in written.items())


def loader_of(context: Context, container: Format) -> Loader:
    return context.companion(container.hook, lambda hook: Loader(hook, container))


def holds(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False
