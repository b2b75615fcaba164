"""Starting pytest on the suite, sealed off from the settings of the project around it.

The rest of the suite is imported late, while the worker starts beside it.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from tensorproof.conformance.core.lasting import lasting
from tensorproof.conformance.runner.endings import ending_as_on_ctrl_c
from tensorproof.conformance.worker.interpreters import INTERPRETERS
from tensorproof.reference.storage.atomic import is_out_of_space

if TYPE_CHECKING:
    from tensorproof.conformance.runner.github import WorkflowStep

PLUGIN = "tensorproof.conformance.runner.plugin"
# A second value would silently take the place of the first.
_SINGLE = ("--impl", "--known-failures")


@dataclass(frozen=True)
class Ending:
    # pytest's exit code.
    code: int
    # The signal that ended the run, if one did.
    signal: int | None = None


def values_of(option: str, arguments: Sequence[str]) -> list[str]:
    """The different values that the arguments give to an option."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(option, dest="values", nargs="?", action="append", default=[])
    return list(dict.fromkeys(filter(None, parser.parse_known_args(arguments)[0].values)))


def own_options(arguments: Sequence[str]) -> list[str]:
    """Those of a project's configured arguments that are the suite's."""
    from tensorproof.conformance.runner.options import add_options

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)

    def add(name: str, action: str = "", **_: object) -> None:
        parser.add_argument(
            name,
            action="append_const" if action == "store_true" else "append",
            const=action == "store_true" or None,
        )

    add_options(add)
    found = vars(parser.parse_known_args(arguments)[0])
    pairs = [
        (f"--{name.replace('_', '-')}", value) for name, values in found.items() for value in values or ()
    ]
    return [name if value is True else f"{name}={value}" for name, value in pairs]


def run_suite(typed: Sequence[str], command: str, configured: Sequence[str] = ()) -> Ending:
    """`command` is the program that failure messages suggest. What is typed overrides what is configured."""
    for option in _SINGLE:
        if len(values := values_of(option, typed) or values_of(option, configured)) > 1:
            reason = f"{option} is given {len(values)} times; make one run for each"
            print(f"ERROR: {reason}", file=sys.stderr)
            _workflow_step("").finish(pytest.ExitCode.USAGE_ERROR, reason)
            return Ending(pytest.ExitCode.USAGE_ERROR)
    # In a run that another project's xdist test started, this would silently turn the timing off.
    os.environ.pop("PYTEST_XDIST_WORKER", None)
    impl = next(iter(values_of("--impl", typed) or values_of("--impl", configured)), None)
    step = None
    with ending_as_on_ctrl_c() as signals:
        try:
            with INTERPRETERS.ahead():
                step = _workflow_step(impl or "")
                code = _run_pytest(impl, command, [*configured, *typed], step.plugins)
        except KeyboardInterrupt:
            code = pytest.ExitCode.INTERRUPTED
        except OSError as error:
            # pytest's own outputs, such as JUnit, or a terminal that has hung up.
            if not signals and not is_out_of_space(error):
                raise
            with suppress(OSError):
                print(f"ERROR: cannot write the results: {error.strerror}", file=sys.stderr)
            code = pytest.ExitCode.INTERRUPTED
    if step:
        step.finish(code)
    return Ending(code, next(iter(signals), None))


def _workflow_step(impl: str) -> "WorkflowStep":
    with lasting():
        from tensorproof.conformance.runner.github import WorkflowStep
    return WorkflowStep(impl)


def _run_pytest(impl: str | None, command: str, arguments: Sequence[str], plugins: Sequence[object]) -> int:
    with lasting():
        from tensorproof.conformance.session.state import hide_from_git, state_folder

        import_module(PLUGIN)
    state = state_folder(impl or "none").absolute()
    if impl:
        hide_from_git(state)
    sealed = ["-c", str(Path(__file__).with_name("suite.ini")), f"--rootdir={os.getcwd()}", "--noconftest"]
    ours = ["-p", PLUGIN, "-o", f"cache_dir={state / '.pytest_cache'}", f"--started-as={command}"]
    # There are no test files, so no assertion is worth rewriting.
    return int(pytest.main([*sealed, *ours, "--assert=plain", *arguments], plugins=plugins))
