"""What `tensorproof validate` prints."""

from collections.abc import Iterator
from typing import Any

from tensorproof.conformance.files.problems import Problem
from tensorproof.conformance.files.survey import Survey
from tensorproof.conformance.files.wording import one_line
from tensorproof.reference.text import counted

SCHEMA = 1


def verdict_json(found: Survey) -> dict[str, Any]:
    return {
        "path": str(found.path),
        "format": found.model.format if found.model else None,
        "valid": not found.errors,
        "errors": [problem.as_json() for problem in found.errors],
        "warnings": [problem.as_json() for problem in found.warnings],
    }


def verdict_lines(found: Survey) -> Iterator[str]:
    facts = ["INVALID" if found.errors else "valid"]
    if found.model and not found.errors:
        facts = [f"valid {found.model.format}", counted(len(found.model.tensors), "tensor")]
        if len(found.model.parts) > 1:
            facts[-1] += f" in {len(found.model.parts):,} files"
    groups = (("error", found.errors), ("warning", found.warnings))
    facts += [counted(len(problems), kind) for kind, problems in groups if problems]
    yield one_line(f"{found.path}: {', '.join(facts)}")
    for kind, problems in groups:
        yield from (f"  {kind:<7}  {problem_line(found, problem)}" for problem in problems)


def problem_line(found: Survey, problem: Problem) -> str:
    place = "" if problem.path == found.path else f"{problem.path.name}, "
    return one_line(f"{problem.rule}  {place}byte {problem.offset:,}: {problem.message}")
