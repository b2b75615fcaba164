"""A program that stays alive: it reads a line of JSON for each call, and answers `tensorproof CODE`."""

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from tensorproof.conformance.core.command_lines import ON_WINDOWS, PLACEHOLDER
from tensorproof.conformance.core.replies import ContractError, Fault, FaultError, Watch
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.subjects.deaths import ending_of, fault_of, last_lines, sanitizer_report
from tensorproof.conformance.subjects.programs.answers import Answer
from tensorproof.conformance.subjects.programs.command import (
    Command,
    check_start,
    raise_if_refused,
    starting,
)
from tensorproof.conformance.subjects.programs.resident import Resident, usual_data_limit
from tensorproof.reference.text import brief

# What a runtime may take, beyond a call's limits, until it reads its first line. The memory is an import's.
_START_SECONDS, _START_MEMORY = 10, 4 * 2**30
# Between two looks at a server that has not read its call yet, and at one that has. Output ends either wait.
_POLL_SECONDS, _WORK_POLL_SECONDS = 0.002, 0.05
# The least and the most that is waited for a server to come to rest.
_LINGER_SECONDS, _SETTLE_SECONDS = 0.03, 1
# After so long without work, a line that only ends in an answer is taken for one.
_IDLE_SECONDS = 0.5
# For a server to exit once its input or output has ended. Sanitizers and coverage write then.
_EXIT_SECONDS = 2
# A server's clock may count in milliseconds, or in the 16 ms ticks of Windows.
_CLOCK_SECONDS = 0.016
_NO_ANSWER_YET = b"(a server must read a line, then print `tensorproof CODE` on standard output, and flush)\n"
# Some readers of lines split at these too.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


class _LeftBetweenCalls(Exception):
    """The server exited in good order after its last answer."""


@dataclass(frozen=True)
class Timing:
    """The time that a server gave for a call, as it wrote it, and the seconds until its answer came."""

    reported: str
    waited: float

    def seconds(self) -> float:
        """Raises `ContractError` unless the time is one that the call can have taken."""
        if not self.reported:
            raise ContractError("the server gave its time for one call, but none for the next")
        try:
            seconds = float(self.reported)
        except ValueError:
            seconds = math.nan
        if not 0 <= seconds < math.inf:
            raise ContractError(f"the server gave its time as {brief(self.reported)}, not as seconds")
        if seconds > self.waited + _CLOCK_SECONDS:
            raise ContractError(
                f"the server gave its time as {seconds:g} s, but answered within {self.waited:.2g} s."
                " Give the seconds that have passed on a clock"
            )
        return seconds


class Server:
    """The hooks with one command line share it. It is started when it is needed, and again when lost."""

    def __init__(self, words: Sequence[str], folder: Path, watch: Watch) -> None:
        self._words, self._folder, self._watch = words, folder, watch
        self._data_limit = usual_data_limit()
        self.resident: Resident | None = None
        # Of the last call that was accepted.
        self.timing = Timing("", 0)

    def probe(self) -> None:
        """Raises `SetupError` if the program cannot even start. It is asked nothing, and stays."""
        with starting(self._words[0]):
            resident = self._started()
        _settle(resident)
        check_start(self._words[0], resident.process.poll(), resident.transcript.log)

    def call(self, request: Mapping[str, object]) -> None:
        """Returns if the server accepts. The worker's own limits end one that hangs."""
        # Raw UTF-8 suits a server without a JSON parser, but Windows would read it in a code page.
        text = json.dumps(request, ensure_ascii=ON_WINDOWS, default=os.fspath).translate(_LINE_BREAKS)
        line = text.encode(errors="backslashreplace") + b"\n"
        try:
            answer, log = self._ask(line)
        except _LeftBetweenCalls:
            answer, log = self._ask(line)
        raise_if_refused(answer.code, log)
        if answer.code:
            self._stop()
            raise FaultError(fault_of(f"the server answered with the code {answer.code}", log))

    def close(self) -> str:
        """Let it end by the end of its input. Returns what a sanitizer then had to say."""
        if not (resident := self.resident):
            return ""
        resident.end_input()
        resident.linger(_EXIT_SECONDS)
        self._stop()
        return sanitizer_report(resident.transcript.log)

    def _started(self) -> Resident:
        self.resident = self.resident or Resident(self._words, self._folder, self._data_limit)
        return self.resident

    def _stop(self) -> None:
        resident, self.resident = self.resident, None
        if resident:
            resident.stop()

    def _ask(self, line: bytes) -> tuple[Answer, bytes]:
        try:
            resident = self._started()
        except OSError as error:
            raise FaultError(Fault(Outcome.CRASH, f"the server did not start: {error.strerror}")) from None
        try:
            answer, log = self._exchange(resident, line)
            self._check_memory(resident)
        except BaseException:
            # Its next answer could belong to this call.
            self._stop()
            raise
        resident.last_code = answer.code
        return answer, log

    def _exchange(self, resident: Resident, line: bytes) -> tuple[Answer, bytes]:
        transcript, is_new = resident.transcript, resident.last_code is None
        resident.listen(0)
        if transcript.answers:
            raise _unasked(transcript.answers[0], "before it was asked")
        # What was logged between two calls belongs to neither, unless it is the server's last words.
        earlier = transcript.log
        transcript.clear()
        if is_new:
            os.write(2, _NO_ANSWER_YET)
            self._renew_limits(for_start=True)
        else:
            self._cap(resident)
        start = time.perf_counter()
        if not resident.send(line):
            _lost(resident, earlier, has_read=False, closed="input")
        was_elsewhere = self._await_answer(resident, len(line), earlier)
        (answer, *others), log = transcript.answers, transcript.log
        self.timing = Timing(answer.time, time.perf_counter() - start)
        transcript.clear()
        if resident.unread_bytes() == len(line):
            raise _unasked(answer, "without reading the call")
        if not others and (is_new or was_elsewhere):
            # This answer may be a stray one, with the real one to come.
            _settle(resident)
        if others := others or transcript.answers:
            raise _unasked(others[0], "as a second answer to one call")
        return answer, log

    def _await_answer(self, resident: Resident, sent: int, earlier: bytes) -> bool:
        """Return whether the server was seen asleep with the call unread, so still busy with the last one."""
        transcript, is_starting, was_elsewhere = resident.transcript, resident.last_code is None, False
        idleness, unread = _Idleness(resident), None
        while True:
            resident.listen(_WORK_POLL_SECONDS if unread == 0 else _POLL_SECONDS)
            if is_starting and (transcript.answers or resident.unread_bytes() not in (sent, None)):
                is_starting = False
                self._renew_limits(for_start=False)
                resident.family.refresh()
                resident.family.peak_growth()
                self._cap(resident)
            if transcript.answers:
                return was_elsewhere
            unread = resident.unread_bytes()
            if resident.has_closed_output or resident.process.poll() is not None:
                resident.linger(_EXIT_SECONDS)
                transcript.end()
                if not transcript.answers:
                    _lost(
                        resident,
                        earlier,
                        has_read=resident.unread_bytes() not in (sent, None),
                        closed="output",
                    )
            elif transcript.doubtful and idleness.has_lasted():
                transcript.believe()
            elif unread == sent and not resident.family.is_running():
                was_elsewhere = True

    def _renew_limits(self, for_start: bool) -> None:
        """The time and memory that a runtime needs to start are not a call's."""
        if (limits := self._watch.limits) and for_start:
            limits = replace(limits, seconds=limits.seconds + _START_SECONDS, memory=_START_MEMORY)
        if limits:
            self._watch.renew(limits)

    def _cap(self, resident: Resident) -> None:
        limits = self._watch.limits
        resident.family.cap(limits.cap if limits else None, self._data_limit)

    def _check_memory(self, resident: Resident) -> None:
        """The suite's own watch misses what is taken and given back between two of its looks."""
        growth, limits = resident.family.peak_growth(), self._watch.limits
        if limits and (fault := limits.fault_of_peak(growth)):
            raise FaultError(fault)


class _Idleness:
    def __init__(self, resident: Resident) -> None:
        self._family = resident.family
        self._since, self._used = -math.inf, -1.0

    def has_lasted(self) -> bool:
        """Whether the server has done no work for `_IDLE_SECONDS`. It is to be asked over and over."""
        if time.monotonic() < self._since + _IDLE_SECONDS:
            return False
        before, self._since, self._used = self._used, time.monotonic(), self._family.processor_seconds()
        return before == self._used and not self._family.is_running()


@dataclass(frozen=True)
class ServedCommand(Command):
    """One hook's use of a server. Its `words` still have the placeholders."""

    hook: str
    server: Server

    def takes(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}}}" in word for word in self.words if is_left_off(word))

    def probe(self, values: Mapping[str, object]) -> None:
        self.server.probe()

    def run(self, values: Mapping[str, object]) -> None:
        self.server.call({"hook": self.hook} | {name: values[name] for name in values if self.takes(name)})


def is_left_off(word: str) -> bool:
    """`{out}` is, and `--out={out}`. A word with a space is a script, whose `${out}` is its own affair."""
    return bool(PLACEHOLDER.search(word)) and len(word.split()) == 1


def _settle(resident: Resident) -> None:
    """Listen until the server is at rest."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    resident.linger(_LINGER_SECONDS)
    resident.family.refresh()
    while resident.family.is_running() and time.monotonic() < deadline:
        resident.linger(_POLL_SECONDS)
    resident.linger(_POLL_SECONDS)


def _unasked(answer: Answer, when: str) -> ContractError:
    return ContractError(f"the server printed `tensorproof {answer.code}` {when}")


def _lost(resident: Resident, earlier: bytes, has_read: bool, closed: str) -> NoReturn:
    """The server will not answer. `earlier` is what it had logged before the call."""
    if not resident.has_closed_output:
        resident.linger(_EXIT_SECONDS)
    code, log = resident.process.poll(), earlier * (not has_read) + resident.transcript.log
    if code is None:
        raise FaultError(Fault(Outcome.CRASH, f"the server closed its standard {closed}", last_lines(log)))
    if has_read:
        raise FaultError(fault_of(f"the server {ending_of(code)} without an answer", log))
    if resident.last_code is None:
        raise FaultError(fault_of(f"the server {ending_of(code)} before its first answer", log))
    if code in (0, resident.last_code) and not sanitizer_report(log):
        raise _LeftBetweenCalls
    raise FaultError(fault_of(f"the server {ending_of(code)} after its answer to the call before", log))
