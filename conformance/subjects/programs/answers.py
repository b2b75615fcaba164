"""Telling a server's answers from its log, in bounded memory."""

import re
from dataclasses import dataclass

from tensorproof.conformance.subjects.supervisor import KEPT_BYTES

# Anything like a number is a time, so that a bad one gets a message. Any other word makes the line a log.
_ANSWER = re.compile(
    rb"tensorproof[ \t]+(?P<code>[-+]?\d{1,20})"
    rb"(?:[ \t]+(?P<time>[-+.\d]\S{0,99}|(?i:nan|inf|infinity)))?[ \t]*(?:\r?\n|\r)"
)
# No answer is longer, so no more of an unfinished line is held back.
_LINE_BYTES = 256
_LAST_CHARACTER = re.compile(rb"\S\s*$")


@dataclass(frozen=True)
class Answer:
    code: int
    # The server's own time, as it wrote it.
    time: str


class Transcript:
    """What one process has printed since the last `clear`.

    A log without a final newline runs into the answer: `loading...tensorproof 0`. A log can also merely end
    in those words. Such a line is `doubtful`, until an answer follows it or the caller says `believe`.
    """

    def __init__(self) -> None:
        self.answers: list[Answer] = []
        self.doubtful: Answer | None = None
        self._log = self._unfinished = self._doubtful_ending = b""
        # How the logs ended that have proved to run into an answer.
        self._believed_endings: set[bytes] = set()

    @property
    def log(self) -> bytes:
        return self._log + self._unfinished

    def clear(self) -> None:
        self.answers, self.doubtful, self._log = [], None, b""

    def add_log(self, text: bytes) -> None:
        self._log = (self._log + text)[-KEPT_BYTES:]

    def add_output(self, chunk: bytes) -> None:
        text, start = self._unfinished + chunk, 0
        for found in _ANSWER.finditer(text):
            start = self._take(found, start)
        end = max(text.rfind(b"\n") + 1, text.rfind(b"\r") + 1, len(text) - _LINE_BYTES)
        self.add_log(text[start:end])
        self._unfinished = text[end:]

    def end(self) -> None:
        """Nothing more will come, so the last line needs no newline, and no doubt is left."""
        self.add_output(b"\n")
        self.believe()

    def believe(self) -> None:
        """Take the doubtful line for an answer, and from now on those like it."""
        if self.doubtful:
            self.answers.append(self.doubtful)
            self._believed_endings.add(self._doubtful_ending)
            self.doubtful = None

    def _take(self, found: re.Match[bytes], start: int) -> int:
        """Log the text from `start` up to the answer, and return where the log goes on."""
        before = found.string[start : found.start()]
        answer = Answer(int(found["code"]), (found["time"] or b"").decode(errors="replace"))
        ending = _LAST_CHARACTER.search(re.split(rb"[\r\n]", before[-_LINE_BYTES:])[-1])
        self.add_log(before + b"\n" * bool(ending))
        if ending and ending[0] not in self._believed_endings:
            self.doubtful, self._doubtful_ending = answer, ending[0]
        else:
            self.answers.append(answer)
            self.doubtful = None
        return found.end()
