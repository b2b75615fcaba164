"""The step of action.yml that runs the suite. Its inputs are variables, which no shell reads."""

import os
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from tensorproof.cli import main
from tensorproof.conformance.core.command_lines import split_words
from tensorproof.conformance.runner.github import WorkflowStep

WRONG_CALL = 2


def given(name: str) -> str:
    """A block in YAML ends with a line feed."""
    return os.environ.get(f"INPUT_{name}", "").strip()


def refuse(reason: str) -> NoReturn:
    WorkflowStep(given("IMPL")).finish(WRONG_CALL, reason)
    sys.exit(WRONG_CALL)


def extra_arguments() -> list[str]:
    try:
        # One workflow may run on several systems, so backslashes stay on all of them.
        words = split_words(given("ARGS"), windows=True)
    except ValueError as error:
        refuse(f"the input args cannot be split into words: {error}")
    if any(word.partition("=")[0] == "--report" for word in words):
        refuse("name the report with the input report, not with --report in args")
    return words


def report_path() -> Path:
    if "\n" in given("REPORT"):
        refuse("the input report has more than one line")
    if given("REPORT"):
        return Path(given("REPORT")).expanduser().absolute()
    # A job may use the action several times.
    return Path(tempfile.mkdtemp(prefix="tensorproof-", dir=os.environ["RUNNER_TEMP"]), "report.json")


def arguments(report: Path) -> list[str]:
    words = [f"--impl={given('IMPL')}", f"--report={report}"]
    if markers := given("MARKERS"):
        words += ["-m", " ".join(markers.split())]
    if known_failures := given("KNOWN_FAILURES"):
        words.append(f"--known-failures={known_failures}")
    return [*words, *extra_arguments()]


if __name__ == "__main__":
    report = report_path()
    # Not pytest, which would run the project's own tests if that has an --impl of its own.
    sys.argv[1:] = ["check", *arguments(report)]
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"report={report}", file=outputs)
    main()
