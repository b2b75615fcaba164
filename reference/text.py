"""Text from files and subjects, made safe and short enough to print."""

import re
import reprlib
from collections.abc import Collection, Sequence
from difflib import get_close_matches

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 90
_SHORT.maxlist = _SHORT.maxtuple = 8
# GitHub's runner obeys `::` at the start of a line, and `##[` anywhere.
_WORKFLOW_COMMAND = re.compile(r"^ *::|##\[", re.MULTILINE)


def brief(value: object) -> str:
    """A `repr` of bounded length."""
    return _SHORT.repr(value)


def printable(text: str) -> str:
    """The text with every control character but the line feed spelled out.

    So is the last character of what would begin a command to a CI runner that reads the text in a log.
    """
    if not text.isprintable():
        text = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    return _WORKFLOW_COMMAND.sub(lambda start: f"{start[0][:-1]}\\x{ord(start[0][-1]):02x}", text)


def plain_text(text: str) -> str:
    """The text without the caller's own subclass, such as an enum, whose `str` is something else."""
    return text if type(text) is str else "".join(str.__iter__(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def abridged(items: Sequence[str], most: int = 5) -> list[str]:
    """The first few, and a count of the rest."""
    return [*items[:most], *[f"and {len(items) - most:,} more"] * (len(items) > most)]


def suggestion(word: str, choices: Collection[str]) -> str:
    """A hint to append to a message about an unknown word, or nothing."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""
