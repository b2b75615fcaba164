"""The commit of the git checkout that a subject's code lies in."""

import os
import re
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tensorproof.conformance.subjects.adapters.registry import BUILT_IN
from tensorproof.conformance.subjects.programs.command import SCRIPT
from tensorproof.conformance.subjects.subject import Profile

_SECONDS = 20
_INSTALLED = ("site-packages", "dist-packages")
_INTERPRETER = re.compile(
    r"(env|(ba|z)?sh|python[\d.]*|node|deno|bun|java|dotnet|ruby|perl|lua|julia|php)(\.exe)?"
)
# A git hook sets these, and they would point git at the hook's repository.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# Without that option, `status` would write the index.
_STATUS = ("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no")


def commit_of(impl: str, profile: Profile) -> str:
    """Return the hash, with "-dirty" if a tracked file has changed, or nothing if it cannot be told."""
    source = _source_of(impl, profile)
    if source is None:
        return ""
    folder = Path(source).resolve().parent
    # A virtual environment often lies inside a checkout, whose commit says nothing of what is installed.
    if any(part in _INSTALLED for part in folder.parts):
        return ""
    settings = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
    try:
        status = subprocess.run(_STATUS, cwd=folder, env=settings, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return ""
    head = re.search(rb"^# branch\.oid ([0-9a-f]+)$", status.stdout, re.MULTILINE)
    if not head:
        return ""
    has_changed = any(not line.startswith(b"#") for line in status.stdout.splitlines())
    return head[1].decode() + "-dirty" * has_changed


def _source_of(impl: str, profile: Profile) -> str | None:
    """The adapter's file, a lone command's script or program, or the library behind a built-in name."""
    if adapters := [origins[0].file for origins in profile.origins.values() if origins]:
        return adapters[0]
    if profile.is_program:
        return _program_of(profile.commands[0])
    if impl not in BUILT_IN or not BUILT_IN[impl].distribution:
        return None
    library = find_spec(BUILT_IN[impl].distribution.replace("-", "_"))
    return library.origin if library else None


def _program_of(words: Sequence[str]) -> str | None:
    """An interpreter, or what a package manager put on the PATH, may lie in that manager's checkout."""
    program, *arguments = words
    if _INTERPRETER.fullmatch(Path(program).name):
        return next((word for word in arguments if SCRIPT.fullmatch(word) and os.path.isfile(word)), None)
    return program if os.path.dirname(program) else None
