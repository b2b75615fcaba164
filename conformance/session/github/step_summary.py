"""The run as Markdown on the page of its workflow."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from tensorproof.conformance.core.markdown import code_block, code_span, escaped, table_lines
from tensorproof.conformance.session.github.annotations import clipped
from tensorproof.conformance.session.github.faults import ShownFault
from tensorproof.conformance.session.report import Run
from tensorproof.conformance.session.summary import cautions, count_rows, remarks
from tensorproof.reference.text import counted, printable

# GitHub drops the whole summary of a step if it is larger.
MAX_BYTES = 2**20
# One long text must not use up the room of the others.
_LINE_LENGTH = 1000
_BLOCK_LENGTH = 2**14
# Of a line with case ids. About as much as fits a code block on that page.
_WIDTH = 120
_CUT = b"The rest does not fit into a step summary. The log and `--report` have it.\n"


def summary_blocks(
    subject: str, code: int, run: Run | None, faults: Sequence[ShownFault], reasons: Sequence[str]
) -> Iterator[str]:
    """The parts of the summary, which can be cut after any of them. `code` is pytest's exit code."""
    yield " ".join(["## tensorproof:", *[code_span(_line(subject))] * bool(subject), _verdict(code)])
    if run and (rows := count_rows(run.results)):
        failures = sum(result.fails for result in run.results)
        total = counted(len(run.results), "case")
        yield f"{total}, {counted(failures, 'failure')} in {counted(len(faults), 'group')}."
        headings, *counts = rows
        yield "\n".join(table_lines(headings, counts, [False] + [True] * (len(headings) - 1)))
    if reasons:
        yield "### Errors"
        yield from (_text_block(reason) for reason in reasons)
    # Ahead of the faults, since those may fill the page.
    if run and (gaps := [*run.not_checked, *cautions(run)]):
        yield "### Not checked"
        yield "\n".join(f"- {escaped(_line(run.redactor.public(gap)))}" for gap in gaps)
    for fault in faults:
        place = [f"At {code_span(_line(f'{fault.line.file}:{fault.line.number}'))}:"] if fault.line else []
        heading = f"### {escaped(_line(fault.title))}"
        yield "\n\n".join([heading, *place, _text_block(fault.example), code_block(fault.again, "sh")])
    if run and (notes := "\n".join(remarks(run, _WIDTH))):
        yield f"### Notes\n\n{_text_block(printable(run.redactor.public(notes)))}"


def append_summary(path: Path, blocks: Sequence[str]) -> None:
    """Add as many blocks as fit beside what the step has written so far. Raises `OSError`."""
    # What is there may end in the middle of a paragraph.
    parts = [b"\n\n", *(f"{block}\n\n".encode() for block in blocks)]
    room = MAX_BYTES - len(_CUT) - (path.stat().st_size if path.exists() else 0)
    fitting = sum(size < room for size in accumulate(map(len, parts)))
    if fitting < 2:
        raise OSError(0, f"it is full, at {MAX_BYTES >> 20} MiB")
    with path.open("ab") as file:
        file.write(b"".join(parts[:fitting]) + _CUT * (fitting < len(parts)))


def _verdict(code: int) -> str:
    return "failed ❌" if code else "passed ✅"


def _line(text: str) -> str:
    return clipped(printable(text).replace("\n", " "), _LINE_LENGTH)


def _text_block(text: str) -> str:
    return code_block(clipped(text, _BLOCK_LENGTH), "text")
