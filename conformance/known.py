"""Known-failure files: one outcome and one case id or glob on each line."""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tensorproof.conformance.bounded import read_at_most
from tensorproof.conformance.outcomes import Outcome
from tensorproof.conformance.user_files import FILE_RULE
from tensorproof.conformance.worker.protocol import SetupError
from tensorproof.reference.text import brief, suggestion

MAX_BYTES = 2**24
_LISTABLE = [outcome.value for outcome in Outcome if outcome.fails(pedantic=True)]
_HEADING = "# Known failures for tensorproof: an outcome and a case id (or glob) on each line."


@dataclass(frozen=True)
class Line:
    """A blank line or a comment has no outcome."""

    text: str
    number: int
    outcome: Outcome | None = None
    pattern: str = ""

    @property
    def comment(self) -> str:
        return self.text[self.text.index("#") :] if "#" in self.text else ""

    def covers(self, case_id: str) -> bool:
        is_glob = any(char in self.pattern for char in "*?[")
        return fnmatchcase(case_id, self.pattern) if is_glob else case_id == self.pattern


@dataclass(frozen=True)
class KnownFailures:
    lines: tuple[Line, ...] = ()
    newline: str = "\n"

    def expected(self, case_id: str) -> list[Outcome]:
        return [line.outcome for line in self.lines if line.outcome and line.covers(case_id)]

    def knows(self, case_id: str, outcome: Outcome) -> bool:
        return any(outcome.matches(expected) for expected in self.expected(case_id))

    def is_stale(self, case_id: str, outcome: Outcome) -> bool:
        """Whether the case is listed, ran, and ended otherwise."""
        ran = outcome not in (Outcome.SKIPPED, Outcome.BLOCKED)
        return ran and bool(self.expected(case_id)) and not self.knows(case_id, outcome)

    def orphans(self, catalogue: Collection[str]) -> list[Line]:
        """The lines that match no case. Those for `--file` cases cannot be checked."""
        lines = [line for line in self.lines if line.outcome and not line.pattern.startswith(f"{FILE_RULE}/")]
        return [
            line for line in lines if line.pattern not in catalogue and not any(map(line.covers, catalogue))
        ]

    def updated(self, outcomes: Mapping[str, Outcome], catalogue: Collection[str], pedantic: bool) -> str:
        """The file brought up to date. Comments, and lines for cases that did not run, stay."""
        orphans = self.orphans(catalogue)
        texts = [] if self.lines else [_HEADING]
        for line in self.lines:
            if line not in orphans:
                texts += self._revised(line, outcomes, catalogue)
        new = {
            case_id: it
            for case_id, it in outcomes.items()
            if it.fails(pedantic) and not self.knows(case_id, it)
        }
        texts += [f"{outcome} {case_id}" for case_id, outcome in new.items()]
        return "".join(text + self.newline for text in texts)

    def _revised(self, line: Line, outcomes: Mapping[str, Outcome], catalogue: Collection[str]) -> list[str]:
        covered = [case_id for case_id in dict.fromkeys([*catalogue, *outcomes]) if line.covers(case_id)]
        stale = {
            case_id
            for case_id in covered
            if case_id in outcomes and self.is_stale(case_id, outcomes[case_id])
        }
        if not stale:
            return [line.text]
        return [
            f"{line.outcome} {case_id}  {line.comment}".rstrip()
            for case_id in covered
            if case_id not in stale
        ]


def read_known_failures(path: Path, may_be_absent: bool) -> KnownFailures:
    try:
        data = read_at_most(path, MAX_BYTES)
    except OSError as error:
        if may_be_absent and isinstance(error, FileNotFoundError):
            return KnownFailures()
        hint = " --update-known-failures creates it." if isinstance(error, FileNotFoundError) else ""
        raise SetupError(f"--known-failures {path}: {error.strerror}.{hint}") from None
    # PowerShell redirects to UTF-16, and Notepad may add a byte order mark.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = data.decode(encoding, errors="surrogateescape" if encoding == "utf-8-sig" else "replace")
    rows = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n") if text else []
    lines = tuple(_parse(path, row, number) for number, row in enumerate(rows, 1))
    return KnownFailures(lines, "\r\n" if "\r\n" in text else "\n")


def _parse(path: Path, text: str, number: int) -> Line:
    words = text.partition("#")[0].split()
    if not words:
        return Line(text, number)
    place = f"{path}, line {number}"
    if len(words) != 2:
        raise SetupError(
            f"{place}: want an outcome and a case id, such as 'crash st.basic'; got {brief(text)}"
        )
    if words[0].lower() not in _LISTABLE:
        hint = suggestion(words[0], _LISTABLE) or f" Use one of: {', '.join(_LISTABLE)}."
        raise SetupError(f"{place}: {brief(words[0])} is no failing outcome.{hint}")
    return Line(text, number, Outcome(words[0].lower()), words[1])
