"""Where the subject was: when it raised, when it died, and when it had to be stopped."""

import os
import re
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar

import numpy as np

from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Raised

_MAX_MESSAGE = 400
# Enough to get from a library's inner loop to a function that its author knows.
_FRAMES = 3
_SUITE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_ADAPTERS_FOLDER = os.path.join(_SUITE_FOLDER, "subjects", "adapters", "")
_PYTHON_FOLDER = os.path.dirname(os.__file__) + os.sep
_NUMPY_FOLDER = os.path.dirname(np.__file__) + os.sep
_DUMPED_FRAME = re.compile(r'^\s*File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
# Imports count too, since a compiler is imported at its first use, and that takes seconds.
_COMPILER = re.compile(r"_dynamo.(?!eval_frame)|_inductor|cpp_extension|sympy|triton|numba|importlib")
# Where the subject runs in the suite's own process, this is given each of its exceptions. It may raise them.
WATCHER: ContextVar[Callable[[BaseException], None] | None] = ContextVar("watcher", default=None)


def show_to_watcher(error: BaseException) -> None:
    if watcher := WATCHER.get():
        watcher(error)


def refusal_of(error: Exception) -> Refusal:
    show_to_watcher(error)
    return Refusal(
        raised=raised_by(error),
        stack=stack_of(error),
        outright=isinstance(error, Unsupported | NotImplementedError),
        # Not its subclass: a library that lacks a dtype often ends in an `UnboundLocalError`.
        is_mistake=type(error) is NameError,
    )


def raised_by(error: BaseException) -> Raised:
    try:
        message = " ".join(str(error).split())
    except Exception:
        message = ""
    return Raised(type(error).__name__, message[:_MAX_MESSAGE] + "..." * (len(message) > _MAX_MESSAGE))


def stack_of(error: BaseException) -> tuple[str, ...]:
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return _places((frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames)


def stack_in(dump: str) -> tuple[str, ...]:
    """The stack in what `faulthandler` wrote."""
    return _places(_DUMPED_FRAME.findall(dump))


def is_in_compiler(dump: str) -> bool:
    return any(_COMPILER.search(file) for file, _, _ in _DUMPED_FRAME.findall(dump))


def _places(frames: Iterable[tuple[str, object, str]]) -> tuple[str, ...]:
    places = [
        f"in {function}, {os.path.basename(file)}, line {line}"
        for file, line, function in frames
        if _is_the_subjects(file, function)
    ]
    return tuple(places[:_FRAMES])


def _is_the_subjects(file: str, function: str) -> bool:
    """A line of Python or NumPy says less than the one that called it, and the suite's own say nothing."""
    if file.startswith(_SUITE_FOLDER):
        return file.startswith(_ADAPTERS_FOLDER)
    if file.startswith((_NUMPY_FOLDER, "<frozen")) or (file, function) == ("<string>", "<module>"):
        return False
    return not file.startswith(_PYTHON_FOLDER) or "site-packages" in file
