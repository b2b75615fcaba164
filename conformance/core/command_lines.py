"""A program's command as users type it: its prefix, its words and its placeholders."""

import re
import shlex
import sys

# What a command begins with: it is started for each call, or stays alive.
EXEC, SERVE = "exec:", "serve:"
PLACEHOLDER = re.compile(r"\{(file|out|name|index|dtype|rows|columns|batch|x|input|experts|stack|hook)\}")
ON_WINDOWS = sys.platform == "win32"


def prefix_of(text: str) -> str:
    """`EXEC`, `SERVE` or nothing."""
    return next((prefix for prefix in (EXEC, SERVE) if text.startswith(prefix)), "")


def split_words(text: str, windows: bool = ON_WINDOWS) -> list[str]:
    """Split as a POSIX shell does, but on Windows keep backslashes. Raises `ValueError` for an open quote."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if windows:
        words.escape = ""
    return list(words)
