"""Starting pytest on the suite, sealed off from the settings of the project around it."""

import argparse
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from tensorproof.conformance.runner.options import add_options
from tensorproof.conformance.state import state_folder

PLUGIN = "tensorproof.conformance.runner.plugin"


def find_impl(arguments: Sequence[str]) -> str | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--impl", nargs="?")
    impl: str | None = parser.parse_known_args(arguments)[0].impl
    return impl


def own_options(arguments: Sequence[str]) -> list[str]:
    """Those of a project's configured arguments that are the suite's."""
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


def run_suite(arguments: Sequence[str], command: str) -> int:
    """Returns pytest's exit code. `command` is the program that failure messages suggest."""
    # In a run that another project's xdist test started, this would silently turn the timing off.
    os.environ.pop("PYTEST_XDIST_WORKER", None)
    impl = find_impl(arguments)
    state = state_folder(impl or "none").absolute()
    if impl:
        with suppress(OSError):
            state.parent.mkdir(exist_ok=True)
            (state.parent / ".gitignore").write_text("*\n")
    sealed = ["-c", str(Path(__file__).with_name("suite.ini")), f"--rootdir={os.getcwd()}", "--noconftest"]
    ours = ["-p", PLUGIN, "-o", f"cache_dir={state / '.pytest_cache'}", f"--started-as={command}"]
    # This package is imported before pytest starts, and has no asserts that pytest needs to rewrite.
    quiet = ["-W", "ignore::pytest.PytestAssertRewriteWarning"]
    return int(pytest.main([*sealed, *ours, *quiet, *arguments]))
