"""One command of a program in another language, and what its exit code means."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tensorproof.conformance.core.command_lines import PLACEHOLDER
from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.replies import FaultError, SetupError
from tensorproof.conformance.subjects.deaths import death_of, last_lines, sanitizer_report
from tensorproof.conformance.subjects.supervisor import (
    RESIDENTS,
    Supervised,
    adopt_orphans,
    die_with_parent,
    kill_all,
)

REFUSES, UNSUPPORTED = 1, 3
# What a shell, `env` and the dynamic linker exit with when they cannot start a program.
_CANNOT_START = (126, 127)
_PROBE_SECONDS = 2
SCRIPT = re.compile(r"[^\s{}-][^\s{}]*\.([cm]?[jt]s|py|jar|sh|rb|pl|lua|jl|php|dll|wasm|go|java|R)")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Command:
    """It is started for each call, in `folder`. No shell is involved."""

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
        if SCRIPT.fullmatch(script) and not (self.folder / script).exists():
            raise SetupError(f"there is no file {script} in {self.folder} for {program} to run")

    def probe(self, values: Mapping[str, object]) -> None:
        """Raises `SetupError` if the program cannot even start."""
        with starting(self.words[0]):
            code, output = self._run(values, _PROBE_SECONDS)
        check_start(self.words[0], code, output)

    def run(self, values: Mapping[str, object]) -> None:
        """Returns if the program accepts. The worker's own limits end one that hangs."""
        code, output = self._run(values, None)
        # Sanitizers exit with 1 too, unless they are told otherwise.
        if code != REFUSES or not sanitizer_report(output):
            raise_if_refused(code, output)
        if code:
            raise FaultError(death_of("the program", code, output))

    def _run(self, values: Mapping[str, object], seconds: float | None) -> tuple[int, bytes]:
        words = [
            PLACEHOLDER.sub(lambda found: _text(values.get(found[1], found[0])), word) for word in self.words
        ]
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


def raise_if_refused(code: int, output: bytes) -> None:
    if code in (REFUSES, UNSUPPORTED):
        raise (Refused if code == REFUSES else Unsupported)(last_lines(output) or f"exit code {code}")


@contextmanager
def starting(program: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"cannot start {program}: {error.strerror}") from None


def check_start(program: str, code: int | None, output: bytes) -> None:
    if code in _CANNOT_START:
        raise SetupError(f"cannot start {program} (exit code {code}): {last_lines(output)}")


def _text(value: object) -> str:
    return json.dumps(value) if isinstance(value, list) else str(value)


def _end_descendants() -> None:
    """Servers are spared, with all that they have started."""
    # Asking for children would take away the exit code of a server that has died.
    while (RESIDENTS or _has_children()) and (strays := _strays(psutil.Process().children(recursive=True))):
        kill_all(strays)
        psutil.wait_procs(strays, timeout=1)


def _strays(descendants: list[psutil.Process]) -> list[psutil.Process]:
    """Parents come before their children in the list."""
    spared, strays = set(RESIDENTS), []
    for process in descendants:
        with suppress(psutil.Error, OSError):
            is_in_group = sys.platform != "win32" and os.getpgid(process.pid) in RESIDENTS.values()
            if is_in_group or spared & {process.pid, process.ppid()}:
                spared.add(process.pid)
            else:
                strays.append(process)
    return strays


def _has_children() -> bool:
    """Listing every process of the machine is slow, and seldom needed."""
    try:
        return sys.platform == "win32" or bool(os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        return False
