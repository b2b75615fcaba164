"""Reading a known-failure file. docs/running.md describes it."""

import codecs
from collections import defaultdict
from pathlib import Path

from tensorproof.conformance.core.bounded import read_at_most
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.known.braces import expanded
from tensorproof.conformance.session.known.records import UPDATE, VERSION, KnownFailures, Line
from tensorproof.reference.text import brief, suggestion

MAX_BYTES = 2**24
# The catalogue has a few thousand cases, and 256 codecs add about ten thousand.
MAX_WORKING = 10**6
_LISTABLE = [outcome.value for outcome in Outcome if outcome.fails(pedantic=True)]


def read_known_failures(path: Path, may_be_absent: bool) -> KnownFailures:
    try:
        data = read_at_most(path, MAX_BYTES)
    except OSError as error:
        if may_be_absent and isinstance(error, FileNotFoundError):
            return KnownFailures()
        hint = f" {UPDATE} creates it." if isinstance(error, FileNotFoundError) else ""
        raise SetupError(f"--known-failures {path}: {error.strerror}.{hint}") from None
    # PowerShell redirects to UTF-16, in which an empty file has only the byte order mark.
    if b"\0" in data or data == codecs.BOM_UTF16_LE:
        raise SetupError(f"--known-failures {path}: the file is UTF-16, or has NUL bytes. Save it as UTF-8.")
    # Bytes that are not UTF-8, as in a comment or a file's name, come through an update unchanged.
    text = data.decode("utf-8-sig", errors="surrogateescape")
    rows = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n") if text else []
    parser, lines = _Parser(), []
    for number, row in enumerate(rows, 1):
        try:
            lines.append(parser.parse(row, number))
        except ValueError as error:
            raise SetupError(f"{path}, line {number}: {error}") from None
    works = {hook: frozenset(case_ids) for hook, case_ids in parser.works.items()}
    return KnownFailures(tuple(lines), works, parser.version, "\r\n" if "\r\n" in text else "\n")


class _Parser:
    def __init__(self) -> None:
        # Version 1 has no line to say so.
        self.version = 1
        self.works: dict[str, list[str]] = defaultdict(list)

    def parse(self, text: str, number: int) -> Line:
        """Raises `ValueError`, whose message is for the user."""
        if not (words := text.partition("#")[0].split()):
            return Line(text, number)
        kind, *rest = words[0].lower(), *words[1:]
        if kind == "version":
            self._read_version(rest)
            return Line(text, number, is_generated=True)
        if kind == "works":
            self._read_works(rest)
            return Line(text, number, is_generated=True)
        if len(rest) not in (1, 2):
            raise ValueError(f"want an outcome and a case id, such as 'crash st.basic'; got {brief(text)}")
        if kind not in _LISTABLE:
            hint = suggestion(kind, [*_LISTABLE, "works"]) or f" Use one of: {', '.join(_LISTABLE)}."
            raise ValueError(f"{brief(words[0])} is no failing outcome.{hint}")
        return Line(text, number, Outcome(kind), rest[0], signature="".join(rest[1:]))

    def _read_version(self, words: list[str]) -> None:
        if words not in ([str(version)] for version in range(1, VERSION + 1)):
            raise ValueError(f"this release reads versions 1 to {VERSION}, not {brief(' '.join(words))}")
        self.version = int(words[0])

    def _read_works(self, words: list[str]) -> None:
        if len(words) != 2:
            raise ValueError("want a hook and case ids without spaces, such as 'works load_gguf gguf.basic'")
        hook, word = words
        if hook not in HOOKS:
            raise ValueError(f"{brief(hook)} is no hook.{suggestion(hook, HOOKS)}")
        try:
            self.works[hook] += expanded(word, MAX_WORKING - sum(map(len, self.works.values())))
        except ValueError as error:
            raise ValueError(f"{brief(word)}: {error}") from None
