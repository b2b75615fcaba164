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


def death_of(who: str, code: int, output: bytes) -> Fault:
    names = {-number: number.name for number in signal.Signals}
    message = f"{who} was killed by {names[code]}" if code in names else f"{who} exited with {code}"
    text = output.decode(errors="replace")
    stack = stack_in(text.partition(_DUMP)[2])
    if _OUT_OF_MEMORY.search(text):
        return Fault(Outcome.MEMORY, f"{message} after an allocation failed", last_lines(output), stack)
    return Fault(Outcome.CRASH, message, last_lines(output), stack)


def last_lines(output: bytes) -> str:
    """The subject's last words."""
    before = output.decode(errors="replace").partition(_DUMP)[0]
    lines = [line for line in before.splitlines() if not _NOISE.match(line)][-_OUTPUT_LINES:]
    return "\n".join(line[:200] for line in lines)
