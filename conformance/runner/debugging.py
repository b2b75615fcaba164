"""`--pdb`: running a case that failed once more, to stop inside the hook."""

import inspect
import pdb
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce
from importlib import import_module
from types import CodeType, FrameType
from typing import Any

import pytest

from tensorproof.conformance.core.results import Result
from tensorproof.conformance.core.stacks import raised_by, stack_of
from tensorproof.conformance.session.session import Session
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.optimizers.record import Optimizer


def error_behind(session: Session, result: Result) -> BaseException | None:
    """The subject's exception that made the case fail, with its frames. A run without a worker can tell."""
    finding, local = result.finding, session.worker.local
    if not local or not (finding.raised or finding.outcome.is_loss):
        return None
    errors: list[BaseException] = []

    def keep(error: BaseException) -> None:
        if next(iter(stack_of(error)), "") != finding.place:
            return
        # Other inputs of the case may end at the same line, and rightly so.
        is_alike = session.worker.without_scratch(raised_by(error)) == finding.raised
        if is_alike or not errors:
            errors[:] = [error]

    with local.debugged(on_error=keep):
        session.judge.again(result.id)
    return next(iter(errors), None)


def step_through(session: Session, result: Result, config: pytest.Config) -> None:
    """A wrong result has no line of its own, so stop where each call enters the subject."""
    if not (local := session.worker.local):
        return
    print(f"\n{session.redactor.without_secrets(session.message(result))}\n")
    print("The case runs again, and stops in each call of the hook. `c` goes to the next, `q` ends it.")
    entries = {code for hook in local.subject.hooks.values() for code in _code_of(hook)}
    with local.debugged(around_task=lambda: _stopping_in(entries, _debugger_type(config)())):
        session.judge.again(result.id)


def _code_of(hook: Any) -> Iterator[CodeType]:
    """Where a call of the hook begins. A native function has no such place."""
    if isinstance(hook, Mapping):
        for record in hook.values():
            yield from _code_of(record)
    elif isinstance(hook, Codec):
        yield from (*_code_of(hook.encode), *_code_of(hook.decode))
    elif isinstance(hook, Optimizer):
        make = hook.make.func if isinstance(hook.make, partial) else hook.make
        yield from _code_of(getattr(make, "step", make))
    elif isinstance(hook, partial):
        yield from _code_of(hook.func)
    elif code := getattr(inspect.unwrap(hook), "__code__", None) or getattr(
        type(hook).__call__, "__code__", None
    ):
        yield code


@contextmanager
def _stopping_in(entries: set[CodeType], debugger: pdb.Pdb) -> Iterator[None]:
    def look_out(frame: FrameType, _event: str, _argument: object) -> Any:
        if frame.f_code not in entries:
            return None
        debugger.set_trace(frame)
        return frame.f_trace

    earlier = sys.gettrace()
    sys.settrace(look_out)
    try:
        yield
    finally:
        sys.settrace(earlier)
        if getattr(debugger, "quitting", False):
            pytest.exit("Quitting debugger")


def _debugger_type(config: pytest.Config) -> Any:
    module, name = getattr(config.option, "usepdb_cls", None) or ("pdb", "Pdb")
    return reduce(getattr, name.split("."), import_module(module))
