"""The scoreboard as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tensorproof.conformance.core.figures import duration, percent, three_digits
from tensorproof.conformance.core.markdown import code_block, code_span, escaped, table_lines
from tensorproof.scoreboard.board import MEANINGS, Board
from tensorproof.scoreboard.contenders import Contender
from tensorproof.scoreboard.faults import Fault, Harm
from tensorproof.scoreboard.findings import Findings, Shown
from tensorproof.scoreboard.grids import STATES, DTypeGrid, Tally, total
from tensorproof.scoreboard.history import History, Trend
from tensorproof.scoreboard.overview import Row
from tensorproof.scoreboard.plots import SpeedPlot
from tensorproof.scoreboard.records import Timing

_BARS, _GAP = "▁▂▃▄▅▆▇█", "·"


def render_markdown(board: Board) -> str:
    return "\n\n".join(filter(None, _blocks(board))) + "\n"


def _blocks(board: Board) -> Iterator[str]:
    yield "# tensorproof scoreboard"
    yield _list(f"**Warning:** {_text(it)}" for it in board.warnings)
    yield "Each implementation's distinct faults, the worst first. One fault may fail many cases."
    yield _list(f"**{harm.word}**: {escaped(harm.meaning)}" for harm in board.harms)
    for kind in board.kinds:
        yield f"## {kind.title}"
        yield _table(
            ["Implementation", "Distinct faults", "The worst first", "Supports"], map(_row, kind.rows)
        )
    yield from ["## History"] * bool(board.histories)
    for history in board.histories:
        yield from _history(history)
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
    yield from _areas(board)
    yield from ["## Dtypes"] * bool(board.dtypes)
    for grid in board.dtypes:
        yield from _dtypes(grid)
    for findings in board.findings:
        yield from _findings(findings)


def _row(row: Row) -> list[str]:
    counts = (
        f"**{count} {harm.word}**" if harm is Harm.SILENT else f"{count} {harm.word}"
        for harm, count in row.counts.items()
    )
    titles = list(map(_title, row.faults[: row.shown]))
    if more := len(row.faults) - len(titles):
        titles.append(f"and {more:,} more")
    # As GitHub makes it from the heading.
    anchor = re.sub(r"[^\w -]", "", _name(row.contender).lower()).replace(" ", "-")
    return [
        _name(row.contender),
        f"[{', '.join(counts)}](#{anchor})" if row.faults else row.blank,
        "<br>".join(titles),
        "; ".join([*(_text(support.in_brief) for support in row.supports), row.coverage]),
    ]


def _name(contender: Contender) -> str:
    return f"{_text(contender.label)} {_text(contender.release)}".rstrip()


def _title(fault: Fault) -> str:
    if not fault.reproducer:
        return _text(fault.title)
    # It is a sentence, so only the words that hold markup are quoted.
    return "".join(
        code_span(part) if index % 2 else " ".join(map(_text, part.split(" ")))
        for index, part in enumerate(fault.title_parts)
    )


def _history(history: History) -> Iterator[str]:
    yield f"### {_text(history.title)}"
    yield f"{len(history.runs):,} runs, oldest first. A benchmark is drawn as the time of a call."
    if history.is_folded:
        yield "The rest of this page has each case's newest result. `--side-by-side` shows every run."
    for title, trends in history.groups:
        yield _table([title, "Over time", "First", "Newest", "Change"], map(_trend, trends))
    facts = (
        [run.label or run.file, run.day, run.version, run.short_commit, run.verdict] for run in history.runs
    )
    yield _table(["Run", "Day", "Version", "Commit", "Cases"], (list(map(_text, row)) for row in facts))


def _trend(trend: Trend) -> list[str]:
    marks = (
        _GAP if value is None else _BARS[round(trend.height(value) * (len(_BARS) - 1))]
        for value in trend.values
    )
    return [
        code_span(trend.case_id if trend.is_time else f"{trend.case_id} {trend.key}"),
        code_span("".join(marks)),
        trend.text(trend.known[0]),
        trend.text(trend.values[-1]),
        _text(trend.move.summary) if trend.move else "",
    ]


def _areas(board: Board) -> Iterator[str]:
    yield "## Areas"
    yield _table(
        ["Area", *(_text(contender.label) for contender in board.contenders)],
        [
            ["all that ran", *(_tally(total(contender)) for contender in board.contenders)],
            *([_text(row.area), *map(_tally, row.tallies)] for row in board.areas),
        ],
    )
    yield _list(f"{state}: {meaning}" for state, meaning in MEANINGS.items())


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
    contender = findings.contender
    yield f"## {_name(contender)}"
    notes = [f"Run: {_text(it)}" for it in contender.environments] + [_text(it) for it in contender.remarks]
    for state in ("advisory", "blocked"):
        if ids := [code_span(it.entry.id) for it in findings.having(state)]:
            notes.append(f"{state} ({len(ids):,}): {', '.join(ids)}")
    yield _list(notes)
    yield "" if findings.having("fail") else "No case failed."
    for fault in findings.faults:
        yield from _fault(fault, findings.example_of(fault))


def _fault(fault: Fault, shown: Shown) -> Iterator[str]:
    entry, *others = fault.entries
    yield f"### {fault.harm.word}: {_title(fault)}"
    facts = [f"{fault.extent}. The example is {code_span(entry.id)}: {entry.outcome}"]
    facts += [f"Rule {code_span(entry.rule)}{': ' * bool(shown.demand)}{escaped(shown.demand)}"]
    facts += [f"Source: {escaped(shown.authority)}"] * bool(shown.authority)
    facts += [f"Execution: {_text(entry.execution)}"] * bool(entry.execution)
    facts += [f"Also in: {', '.join(code_span(other.id) for other in others)}"] * bool(others)
    yield _list(facts)
    yield code_block(entry.detail, "text") if entry.detail else ""
    yield code_block(shown.again, "sh")
    if fault.reproducer:
        yield f"With the library alone, {code_span(fault.reproducer.name)}:"
        yield code_block(fault.reproducer.source, "python")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(table_lines(headings, rows))


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _text(line: str) -> str:
    """Quote a report's text if it holds markup. In a comment on GitHub, an escaped @name still notifies."""
    return line if escaped(line) == line else code_span(line)
