"""Annotations, as the workflow commands that GitHub's runner reads from standard output."""

from collections.abc import Sequence

from tensorproof.conformance.session.github.faults import ShownFault
from tensorproof.reference.text import counted

# The runner keeps so many errors of a step, and so many UTF-16 units of a message. GitHub's checks take a
# title of 255 characters.
_MOST_ERRORS = 10
_MESSAGE_LENGTH = 4096
_TITLE_LENGTH = 255
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(faults: Sequence[ShownFault], reasons: Sequence[str]) -> list[str]:
    """An error for each fault and each other reason for a red run, and a notice of those that do not fit."""
    # Faults never crowd out all the other reasons, nor those the faults.
    room = _MOST_ERRORS - min(len(reasons), _MOST_ERRORS // 2)
    commands = [_error_of(fault) for fault in faults[:room]]
    rest = _MOST_ERRORS - len(commands)
    commands += [command("error", reason, title="tensorproof") for reason in reasons[:rest]]
    if left_out := [*(fault.title for fault in faults[room:]), *reasons[rest:]]:
        title = f"tensorproof: {counted(len(left_out), 'more error')} in the step summary"
        commands.append(command("notice", "\n".join(left_out), title=title))
    return commands


def command(kind: str, message: str, *, title: str, **place: object) -> str:
    properties = place | {"title": clipped(title, _TITLE_LENGTH)}
    listed = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    return f"::{kind} {listed}::{clipped(message, _MESSAGE_LENGTH).translate(_IN_MESSAGE)}"


def clipped(text: str, length: int) -> str:
    """At most so many UTF-16 units. The middle goes, since a bug report ends with its command."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * length:
        return text
    gap = " ... "
    kept = 2 * ((length - len(gap)) // 2)
    return gap.join(part.decode("utf-16-le", errors="ignore") for part in (units[:kept], units[-kept:]))


def _error_of(fault: ShownFault) -> str:
    place = {"file": fault.line.file, "line": fault.line.number} if fault.line else {}
    return command("error", fault.example, title=f"tensorproof: {fault.title}", **place)
