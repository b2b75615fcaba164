"""The suite's command-line options."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from tensorproof.conformance.run import DEFAULT_SECONDS, Options
from tensorproof.conformance.worker.protocol import SetupError

NIGHTLY_EXAMPLES = 5000


def add_options(add: Callable[..., object]) -> None:
    """`add` has the signature of argparse's `add_argument`."""
    add(
        "--impl",
        metavar="NAME",
        help="a built-in name, module, module:attribute, file.py, file.toml or exec:COMMAND",
    )
    add("--hook", metavar="NAME", action="append", default=[], help="the hook that exec:COMMAND stands for")
    add(
        "--case",
        metavar="ID",
        action="extend",
        nargs="+",
        default=[],
        help="run exactly this case; repeatable",
    )
    add(
        "--file",
        metavar="PATH",
        action="extend",
        nargs="+",
        default=[],
        type=_path,
        help="judge on your own model; repeatable",
    )
    add(
        "--pedantic",
        action="store_true",
        help="also fail on files that the format forbids but that can be read",
    )
    add("--report", metavar="FILE", type=_path, help="write every outcome as JSON")
    add("--known-failures", metavar="FILE", type=_path, help="let exactly the failures in this file through")
    add("--update-known-failures", action="store_true", help="bring that file up to date with this run")
    add(
        "--case-timeout",
        metavar="SECONDS",
        type=_seconds,
        default=DEFAULT_SECONDS,
        help=f"the time limit for one call of a hook (default {DEFAULT_SECONDS})",
    )
    add("--require-device", action="store_true", help="a missing GPU is an error, not a skip")
    add("--started-as", default="pytest", help=argparse.SUPPRESS)


def read_options(config: pytest.Config) -> Options:
    option = config.option
    if not option.impl:
        raise SetupError(
            "name the implementation with --impl=NAME; `tensorproof list --impls` shows the built-ins"
        )
    if option.file_or_dir and (option.file or option.case):
        raise SetupError(f"what is {option.file_or_dir[0]!r}? Write --file A B or --case A B, without '='")
    _check_outputs(option)
    return Options(
        impl=option.impl,
        command=option.started_as,
        # xdist's workers do not inherit what the project's own settings added to the path.
        search_path=getattr(config, "workerinput", {}).get("search_path", list(map(str, sys.path))),
        hooks=option.hook,
        cases=option.case,
        files=option.file,
        pedantic=option.pedantic,
        known_failures=option.known_failures,
        update_known_failures=option.update_known_failures,
        seconds=option.case_timeout,
        require_device=option.require_device,
        profile=getattr(option, "hypothesis_profile", None),
        seed=getattr(option, "hypothesis_seed", None),
    )


def register_profiles(config: pytest.Config) -> None:
    if profile := getattr(config.option, "hypothesis_profile", None):
        import hypothesis

        hypothesis.settings.register_profile("nightly", max_examples=NIGHTLY_EXAMPLES)
        try:
            hypothesis.settings.get_profile(profile)
        except hypothesis.errors.InvalidArgument:
            raise SetupError(f"there is no Hypothesis profile {profile!r}; the suite has 'nightly'") from None


def _check_outputs(option: argparse.Namespace) -> None:
    """Find out before the run, not after it, that its results would have nowhere to go."""
    inputs = [path.resolve() for path in (*option.file, option.known_failures, Path(option.impl)) if path]
    if option.report and option.report.resolve() in inputs:
        raise SetupError(f"--report {option.report} would overwrite an input of this run")
    for path in filter(None, [option.report, option.update_known_failures and option.known_failures]):
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise SetupError(f"cannot write a file at {path}")


def _path(text: str) -> Path:
    # No shell expands the tilde in --file=~/model.gguf.
    return Path(os.path.expanduser(text))


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is no positive number of seconds")
    return float(text)
