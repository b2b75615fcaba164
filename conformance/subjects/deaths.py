"""What the end of a process means, and what it last said."""

import re
import signal

from tensorproof.conformance.core.replies import Fault
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.core.stacks import stack_in

_OUTPUT_LINES = 6
# With these words `faulthandler` begins the stack of a process that dies of a signal.
_DUMP = "Fatal Python error:"
# Blank lines and the frames of a native backtrace.
_NOISE = re.compile(r"\s*$|\s*#?\d+:?\s+(0x|\S+::)|\S+\(\S*\)\s*\[0x|note: run with `RUST_BACKTRACE")
# What C, C++, Rust and Go programs print before they abort for want of memory.
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|failed to allocate|memory allocation of|(out of|insufficient) memory|cannot allocate", re.I
)
# The lines in which a sanitizer says what happened and where. Dozens of others follow them.
_SANITIZER = re.compile(
    r"(?:(?:ERROR|WARNING|SUMMARY): [A-Z]\w+Sanitizer: |^\S+:\d+:\d+: runtime error: ).*", re.MULTILINE
)


def death_of(who: str, code: int, output: bytes) -> Fault:
    return fault_of(f"{who} {ending_of(code)}", output)


def ending_of(code: int) -> str:
    names = {-number: number.name for number in signal.Signals}
    return f"was killed by {names[code]}" if code in names else f"exited with {code}"


def fault_of(message: str, output: bytes) -> Fault:
    """A crash, unless the last words say that memory ran out."""
    text = output.decode(errors="replace")
    stack, words = stack_in(text.partition(_DUMP)[2]), sanitizer_report(output) or last_lines(output)
    if _OUT_OF_MEMORY.search(text):
        return Fault(Outcome.MEMORY, f"{message} after an allocation failed", words, stack)
    return Fault(Outcome.CRASH, message, words, stack)


def sanitizer_report(output: bytes) -> str:
    """The gist of it, or nothing if no sanitizer has spoken."""
    return _last(_SANITIZER.findall(output.decode(errors="replace")))


def last_lines(output: bytes) -> str:
    """The subject's last words."""
    before = output.decode(errors="replace").partition(_DUMP)[0]
    return _last([line for line in before.splitlines() if not _NOISE.match(line)])


def _last(lines: list[str]) -> str:
    return "\n".join(line[:200] for line in lines[-_OUTPUT_LINES:])
