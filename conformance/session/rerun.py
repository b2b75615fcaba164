"""The command that runs one case again."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tensorproof.conformance.core.command_lines import ON_WINDOWS
from tensorproof.conformance.core.results import Outcome

# Neither cmd nor PowerShell changes such a word.
_PLAIN_ON_WINDOWS = re.compile(r"[\w=./-]+", re.ASCII)


def rerun_command(
    *,
    impl: str,
    case_id: str,
    outcome: Outcome,
    command: str = "pytest",
    hooks: Sequence[str] = (),
    file: Path | str | None = None,
    seconds: float | None = None,
    profile: str | None = None,
    seed: str | None = None,
    windows: bool = ON_WINDOWS,
) -> str:
    """Return a line for a shell, in which everything but `command` is quoted.

    `file` is the user's model from which the case was made, and is named in its place. `seconds` is the
    case's timeout, if that is not the default. `profile` and `seed` are those of Hypothesis, for a search.
    """
    words = [f"--impl={impl}", *(f"--hook={hook}" for hook in hooks)]
    words += [f"--file={file}"] if file else _naming(case_id)
    if outcome is Outcome.LENIENT:
        words.append("--pedantic")
    if seconds is not None:
        words.append(f"--case-timeout={seconds:g}")
    if profile:
        words.append(f"--hypothesis-profile={profile}")
    if seed:
        words.append(f"--hypothesis-seed={seed}")
    return " ".join([command, *map(_quoted_for_windows if windows else shlex.quote, words)])


def rerun_call(*, case_id: str, outcome: Outcome, hooks: Sequence[str], seconds: float | None) -> str:
    """Return the same for a run that `tensorproof.check` made."""
    keywords = {
        "cases": [case_id],
        "hooks": list(hooks),
        "pedantic": outcome is Outcome.LENIENT,
        "case_timeout": seconds,
    }
    given = ", ".join(f"{name}={value!r}" for name, value in keywords.items() if value)
    return f"tensorproof.check(subject, {given})"


def _quoted_for_windows(word: str) -> str:
    """cmd knows no single quotes. Within double quotes, a backslash is special only before another quote."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if "$" in word or "`" in word:
        # Within double quotes, PowerShell would run these.
        return "'" + word.replace("'", "''") + "'"
    # A doubled quote, unlike an escaped one, leaves cmd inside the quotes too.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'


def _naming(case_id: str) -> list[str]:
    if case_id[:1].isalnum():
        return ["--case", case_id]
    # As a word of its own, an id from a report could pass for an option.
    return [f"--case={case_id}"]
