"""The suite's command-line options."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.session import outputs
from tensorproof.conformance.session.options import DEFAULT_SECONDS, Options
from tensorproof.conformance.session.session import Session
from tensorproof.generators.spelling import canonical_id

NIGHTLY_EXAMPLES = 5000
# The options under which a report is written, alone or within pytest-benchmark's JSON.
_RECORDS = ("report", "benchmark_json", "benchmark_save", "benchmark_autosave")


def add_options(add: Callable[..., object]) -> None:
    """`add` has the signature of argparse's `add_argument`."""
    add(
        "--impl",
        metavar="NAME",
        help="a built-in name, module, module:attribute, file.py, file.toml, exec:COMMAND or serve:COMMAND",
    )
    add("--hook", metavar="NAME", action="append", default=[], help="the hook that a COMMAND stands for")
    add(
        "--case",
        metavar="ID",
        action="extend",
        nargs="+",
        default=[],
        type=canonical_id,
        help="run exactly this case, or those that match a glob; repeatable",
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
    add("--label", metavar="TEXT", default="", help="what the report calls this run")
    add(
        "--commit",
        metavar="TEXT",
        default="",
        help="the subject's commit, in place of the one that git gives",
    )
    add("--force", action="store_true", help="let an output replace a file that is no earlier output")
    add("--known-failures", metavar="FILE", type=_path, help="let exactly the failures in this file through")
    add("--update-known-failures", action="store_true", help="bring that file up to date with this run")
    add(
        "--case-timeout",
        metavar="SECONDS",
        type=_seconds,
        default=DEFAULT_SECONDS,
        help=f"the unit of the time limits (default {DEFAULT_SECONDS}); a small file gets one, the rest more",
    )
    add("--require-device", action="store_true", help="a missing GPU is an error, not a skip")
    add(
        "--no-isolate",
        action="store_true",
        help="call the hooks in this process, for debuggers and coverage; --pdb implies it",
    )
    add("--started-as", default="pytest", help=argparse.SUPPRESS)


def read_options(config: pytest.Config) -> Options:
    option = config.option
    if not option.impl:
        raise SetupError(
            "name the implementation with --impl=NAME; `tensorproof list --impls` shows the built-ins"
        )
    strays = [word for word in option.file_or_dir if not _holds_tests(word)]
    if strays and (option.file or option.case):
        raise SetupError(f"what is {strays[0]!r}? Write --file A B or --case A B, without '='")
    # xdist's workers do not inherit what the project's own settings added to the path.
    inherited = getattr(config, "workerinput", {})
    # In a large checkout, git takes longer than a short run.
    is_recorded = any(getattr(option, name, None) for name in _RECORDS)
    return Options(
        impl=option.impl,
        command=option.started_as,
        search_path=inherited.get("search_path", list(map(str, sys.path))),
        hooks=option.hook,
        isolate=not (option.no_isolate or getattr(option, "usepdb", False)),
        cases=option.case,
        markers=option.markexpr,
        keyword=option.keyword,
        selection=_selection_of(config),
        files=option.file,
        pedantic=option.pedantic,
        label=option.label,
        commit=option.commit or (None if is_recorded else ""),
        known_failures=option.known_failures,
        update_known_failures=option.update_known_failures,
        seconds=option.case_timeout,
        require_device=option.require_device,
        profile=getattr(option, "hypothesis_profile", None),
        seed=getattr(option, "hypothesis_seed", None),
        temporary_folder=inherited.get("temporary_folder"),
    )


def register_profiles(config: pytest.Config) -> None:
    if profile := getattr(config.option, "hypothesis_profile", None):
        import hypothesis

        hypothesis.settings.register_profile("nightly", max_examples=NIGHTLY_EXAMPLES)
        try:
            hypothesis.settings.get_profile(profile)
        except hypothesis.errors.InvalidArgument:
            raise SetupError(f"there is no Hypothesis profile {profile!r}; the suite has 'nightly'") from None


def check_own_outputs(config: pytest.Config, session: Session) -> None:
    """Find out before the run, not after it, that its results would have nowhere to go."""
    option = config.option
    junit = getattr(option, "xmlpath", None)
    named = [
        ("--report", option.report, outputs.is_report),
        ("--junitxml", junit and _path(os.path.expandvars(junit)), outputs.is_junit),
        ("--benchmark-json", getattr(option, "benchmark_json", None), outputs.is_benchmark_json),
    ]
    # An old pytest-benchmark gives an open file, which it has emptied already.
    wanted = [outputs.Output(flag, path, is_own) for flag, path, is_own in named if isinstance(path, Path)]
    if not wanted:
        return
    inputs, known = session.inputs(), option.known_failures
    try:
        outputs.check_outputs(wanted, [*inputs, known] if known else inputs, option.force)
    except outputs.OutputError as error:
        raise SetupError(str(error)) from None


def _selection_of(config: pytest.Config) -> list[str] | None:
    """The options that chose this run's cases, or None if an earlier run had a part in that."""
    option = config.option
    if getattr(option, "lf", False) or getattr(option, "stepwise", False):
        return None
    chosen = {
        "-m": [option.markexpr],
        "-k": [option.keyword],
        "--case": option.case,
        "--file": [path.name for path in option.file],
        "--deselect": option.deselect or (),
    }
    return [f"{flag} {value}" for flag, values in chosen.items() for value in values if value]


def _holds_tests(word: str) -> bool:
    path = Path(word.partition("::")[0])
    return path.suffix == ".py" or any(path.rglob("test_*.py")) or any(path.rglob("*_test.py"))


def _path(text: str) -> Path:
    # No shell expands the tilde in --file=~/model.gguf.
    return Path(os.path.expanduser(text))


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is no positive number of seconds")
    return float(text)
