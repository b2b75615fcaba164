"""One command of a program in another language, and what its exit code means."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.replies import FaultError, SetupError
from tensorproof.conformance.subjects.deaths import death_of, last_lines
from tensorproof.conformance.subjects.supervisor import Supervised, adopt_orphans, die_with_parent, kill_all

REFUSES, UNSUPPORTED = 1, 3
# What a shell, `env` and the dynamic linker exit with when they cannot start a program.
_CANNOT_START = (126, 127)
_PROBE_SECONDS = 2
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SCRIPT = re.compile(r"[^\s{}-][^\s{}]*\.([cm]?[jt]s|py|jar|sh|rb|pl|lua|jl|php|dll|wasm|go|java|R)")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Command:
    """No shell is involved. It runs in `folder`."""

    words: Sequence[str]
    folder: Path

    def takes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words)

    def check(self) -> None:
        """Raises `SetupError` if the program or its script is missing, which would read as refusals."""
        program, *arguments = self.words
        if os.path.dirname(program) and not (self.folder / program).is_file():
            raise SetupError(f"there is no program {program} in {self.folder}")
        if not os.path.dirname(program) and not shutil.which(program):
            hint = f"; write ./{program} for the one in this folder" * (self.folder / program).is_file()
            raise SetupError(f"there is no program {program!r} on the PATH{hint}")
        script = next((word for word in arguments if not word.startswith("-")), "")
        if _SCRIPT.fullmatch(script) and not (self.folder / script).exists():
            raise SetupError(f"there is no file {script} in {self.folder} for {program} to run")

    def probe(self, values: Mapping[str, object]) -> None:
        """Raises `SetupError` if the program cannot even start."""
        try:
            code, output = self._run(values, _PROBE_SECONDS)
        except OSError as error:
            raise SetupError(f"cannot start {self.words[0]}: {error.strerror}") from None
        if code in _CANNOT_START:
            raise SetupError(f"cannot start {self.words[0]} (exit code {code}): {last_lines(output)}")

    def run(self, values: Mapping[str, object]) -> None:
        """Returns if the program accepts. The worker's own limits end one that hangs."""
        code, output = self._run(values, None)
        if code in (REFUSES, UNSUPPORTED):
            raise (Refused if code == REFUSES else Unsupported)(last_lines(output) or f"exit code {code}")
        if code:
            raise FaultError(death_of("the program", code, output))

    def _run(self, values: Mapping[str, object], seconds: float | None) -> tuple[int, bytes]:
        words = [_PLACEHOLDER.sub(lambda it: str(values.get(it[1], it[0])), word) for word in self.words]
        adopt_orphans()
        child = Supervised(
            words,
            # The suite shows this if the program never returns.
            echoes=True,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            preexec_fn=die_with_parent if sys.platform == "linux" else None,
        )
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(seconds)
        code = child.end()
        _end_descendants()
        return code, child.last_output(seconds=1)


def _end_descendants() -> None:
    while _has_children() and (children := psutil.Process().children(recursive=True)):
        kill_all(children)
        psutil.wait_procs(children, timeout=1)


def _has_children() -> bool:
    """Listing every process of the machine is slow, and seldom needed."""
    try:
        return sys.platform == "win32" or bool(os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        return False
