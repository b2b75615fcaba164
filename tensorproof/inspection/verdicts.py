"""What `tensorproof validate` prints."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorproof.inspection.problems import Problem
from tensorproof.inspection.sources import Sources
from tensorproof.inspection.survey import Survey
from tensorproof.inspection.wording import one_line
from tensorproof.reference.text import counted

SCHEMA = 1


def verdict_json(found: Survey) -> dict[str, Any]:
    return {
        "path": str(found.path),
        "format": found.model.format if found.model else None,
        "valid": not found.errors,
        "errors": [problem.as_json() for problem in found.errors],
        "warnings": [problem.as_json() for problem in found.warnings],
        "entry": str(found.source.entry),
    }


def skipped_json(skipped: Mapping[Path, str]) -> list[dict[str, str]]:
    return [{"path": str(path), "reason": reason} for path, reason in skipped.items()]


def verdict_lines(found: Survey, title: Path) -> Iterator[str]:
    facts = ["INVALID" if found.errors else "valid"]
    if found.model and not found.errors:
        facts = [f"valid {found.model.format}", counted(len(found.model.tensors), "tensor")]
        if len(found.model.parts) > 1:
            facts[-1] += f" in {len(found.model.parts):,} files"
    groups = (("error", found.errors), ("warning", found.warnings))
    facts += [counted(len(problems), kind) for kind, problems in groups if problems]
    yield one_line(f"{title}: {', '.join(facts)}")
    for kind, problems in groups:
        yield from (f"  {kind:<7}  {problem_line(title, problem)}" for problem in problems)


def closing_lines(
    path: Path, sources: Sources, verdicts: Sequence[dict[str, Any]], unreadable: int
) -> Iterator[str]:
    """What was skipped, and the sum of a folder's verdicts."""
    yield from (one_line(f"{file}: skipped, as {reason}") for file, reason in sources.skipped.items())
    if not sources.are_several:
        return
    valid = sum(verdict["valid"] for verdict in verdicts)
    counts = {"INVALID": len(verdicts) - valid, "UNREADABLE": unreadable, "skipped": len(sources.skipped)}
    facts = [counted(valid, "valid model"), *(f"{count:,} {word}" for word, count in counts.items() if count)]
    yield one_line(f"{path}: {', '.join(facts)}")


def problem_line(title: Path, problem: Problem) -> str:
    """`title` is what the model is called. The line names any other file."""
    place = "" if problem.path == title else f"{problem.path.name or problem.path}, "
    return one_line(f"{problem.rule}  {place}byte {problem.offset:,}: {problem.message}")
