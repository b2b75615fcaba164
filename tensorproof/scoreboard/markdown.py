"""The scoreboard as GitHub-flavoured Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from tensorproof.conformance.core.figures import duration, percent, three_digits
from tensorproof.conformance.core.markdown import code_block, code_span, escaped, table_lines
from tensorproof.scoreboard.board import MEANINGS, Board
from tensorproof.scoreboard.findings import SHOWN_STATES, Findings, Shown
from tensorproof.scoreboard.grids import STATES, DTypeGrid, Tally, total
from tensorproof.scoreboard.plots import SpeedPlot
from tensorproof.scoreboard.records import Timing


def render_markdown(board: Board) -> str:
    return "\n\n".join(filter(None, _blocks(board))) + "\n"


def _blocks(board: Board) -> Iterator[str]:
    labels = [_text(it.label) for it in board.contenders]
    yield "# tensorproof scoreboard"
    yield _list(f"**Warning:** {_text(it)}" for it in board.warnings)
    yield _table(
        ["Implementation", "Version", "Cases"],
        ([_text(it.label), _text(it.version), _tally(total(it))] for it in board.contenders),
    )
    yield "## Areas"
    yield _table(["Area", *labels], ([_text(row.area), *map(_tally, row.tallies)] for row in board.areas))
    yield _list(f"{state}: {meaning}" for state, meaning in MEANINGS.items())
    yield from ["## Dtypes"] * bool(board.dtypes)
    for grid in board.dtypes:
        yield from _dtypes(grid)
    if board.speeds:
        yield "## Throughput"
        yield "GB/s at the median time, with the share of a copy of the same bytes, measured in the same run."
    for plot in board.speeds:
        yield from _speeds(plot)
    if board.codecs:
        yield "## Codecs"
        yield _table(
            ["Implementation", "Codec", "Bits a value", "Relative RMS error"],
            (
                [_text(it.contender.label), _text(it.codec), three_digits(it.bits), percent(it.error)]
                for it in board.codecs
            ),
        )
    for findings in board.findings:
        yield from _findings(findings)


def _tally(tally: Tally) -> str:
    words = (f"**{count:,} fail**" if it == "fail" else f"{count:,} {it}" for it, count in tally.items())
    return ", ".join(words) or "not checked"


def _dtypes(grid: DTypeGrid) -> Iterator[str]:
    states = [state for state in STATES if any(state in row for _, row in grid.rows)]

    def cells(row: list[str]) -> Iterator[str]:
        for state in states:
            yield " ".join(name for name, it in zip(grid.dtypes, row, strict=True) if it == state)

    yield f"### {grid.title}"
    yield _table(["Implementation", *states], ([_text(it.label), *cells(row)] for it, row in grid.rows))


def _speeds(plot: SpeedPlot) -> Iterator[str]:
    contenders, rows = plot.contenders, []
    for row in plot.rows:
        cells = {it.contender: _speed(it.timing) for it in row.speeds}
        copy = three_digits(row.copy_rate) if row.copy_rate else ""
        rows.append([code_span(row.id), *(cells.get(it, "not timed") for it in contenders), copy])
    yield f"### {_text(plot.title)}"
    yield _table(["Benchmark", *(_text(it.label) for it in contenders), "Copy"], rows)


def _speed(timing: Timing) -> str:
    if timing.rate is None:
        return duration(timing.median)
    text = three_digits(timing.rate) + (f" ({percent(timing.share)})" if timing.share else "")
    if timing.flop_rate:
        text += f"; {three_digits(timing.flop_rate)} GFLOP/s"
    return text + (f" ({percent(timing.dense_share)} of dense)" if timing.dense_share else "")


def _findings(findings: Findings) -> Iterator[str]:
    contender, failures = findings.contender, findings.having("fail")
    yield f"## {_text(contender.label)} {_text(contender.version)}".rstrip()
    notes = [f"Run: {_text(it)}" for it in contender.environments] + [_text(it) for it in contender.remarks]
    for state in SHOWN_STATES[1:]:
        if ids := [code_span(it.entry.id) for it in findings.having(state)]:
            notes.append(f"{state} ({len(ids):,}): {', '.join(ids)}")
    yield _list(notes)
    yield "" if failures else "No case failed."
    for shown in failures:
        yield from _failure(shown)
    for reproducer in dict.fromkeys(it for shown in failures for it in shown.reproducers):
        yield f"### Reproducer {code_span(reproducer.name)}"
        yield code_block(reproducer.source, "python")


def _failure(shown: Shown) -> Iterator[str]:
    entry = shown.entry
    yield f"### {code_span(entry.id)}: {entry.outcome}{' (known)' * entry.known}"
    facts = [f"Rule {code_span(entry.rule)}{': ' * bool(shown.demand)}{escaped(shown.demand)}"]
    facts += [f"Source: {escaped(shown.authority)}"] * bool(shown.authority)
    facts += [f"Execution: {_text(entry.execution)}"] * bool(entry.execution)
    facts += [f"With the library alone: {code_span(it.name)}, below" for it in shown.reproducers]
    yield _list(facts)
    yield code_block(entry.detail, "text") if entry.detail else ""
    yield code_block(shown.again, "sh")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(table_lines(headings, rows))


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _text(line: str) -> str:
    """Quote a report's text if it holds markup. In a comment on GitHub, an escaped @name still notifies."""
    return line if escaped(line) == line else code_span(line)
