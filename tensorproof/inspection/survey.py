"""Reading a user's model as far as it can be read, with everything that is wrong in it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tensorproof.inspection.accidents import explained
from tensorproof.inspection.disputes import WARNINGS
from tensorproof.inspection.kinds import Kind
from tensorproof.inspection.problems import Problem
from tensorproof.inspection.sources import Source
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.splits import COUNT_KEY, missing_part, named_parts
from tensorproof.reference.models import read_model
from tensorproof.reference.safetensors.shards import read_numbered
from tensorproof.reference.storage.faults import MAX_FAULTS, Faults
from tensorproof.reference.storage.mapped import map_file
from tensorproof.reference.storage.parts import Model

_EXTENSIONS = {".gguf": "gguf", ".safetensors": "safetensors"}


@dataclass
class Survey:
    """`model` is None if too little could be read. With errors, it may lack tensors or parts."""

    source: Source
    model: Model | None
    errors: list[Problem]
    warnings: list[Problem] = field(default_factory=list)

    @property
    def path(self) -> Path:
        return self.source.path


def lacking(problem: Problem) -> Survey:
    """The survey of a model that is not there."""
    return Survey(Source(problem.path, problem.path), None, [problem])


def surveys(source: Source) -> list[Survey]:
    """Only headers are read. A path that cannot be read raises `OSError`.

    There are several only if whole GGUF models are named like the parts of a set.
    """
    if source.kind is not Kind.GGUF or not source.numbered:
        return [_survey(source)]
    found = list(_survey_parts(source))
    errors = [error for survey in found for error in survey.errors] or _absent_by_name(source, found)
    if not errors:
        return found
    readable = next((survey for survey in found if survey.model), found[0])
    warnings = [warning for warning in readable.warnings if warning.rule != "split.open-second"]
    once = {(error.path, error.offset, error.message): error for error in errors}
    return [Survey(source, readable.model, list(once.values())[:MAX_FAULTS], warnings)]


def _survey_parts(source: Source) -> Iterator[Survey]:
    """A sound part leads to all the others. A part that nothing led to is opened in its turn."""
    reached: set[Path] = set()
    errors = 0
    for path in source.numbered:
        if path in reached or errors >= MAX_FAULTS:
            continue
        found = _survey(Source(path, path))
        reached.update(error.path for error in found.errors)
        reached.update(part.path for part in (found.model.parts if found.model else ()))
        errors += len(found.errors)
        yield found


def _absent_by_name(source: Source, found: list[Survey]) -> list[Problem]:
    """The names count only where no header says how many parts there are."""
    if any(survey.model and COUNT_KEY in survey.model.parts[0].reading.metadata for survey in found):
        return []
    parts = named_parts(source.entry)
    absent = [path for path in parts if not os.path.exists(path)]
    return [_error(missing_part(path, len(parts)), path, None) for path in absent[:MAX_FAULTS]]


def _survey(source: Source) -> Survey:
    faults, model = Faults(tolerant=True), None
    try:
        if source.numbered:
            model = read_numbered(source.entry.parent, [path.name for path in source.numbered], faults)
        else:
            model = read_model(source.entry, faults)
    except InvalidFile as error:
        faults.found.append(error)
    errors = [_error(fault, fault.path or source.path, model) for fault in faults.found]
    return Survey(source, model, errors, _warnings(source, model) if model else [])


def _error(fault: InvalidFile, path: Path, model: Model | None) -> Problem:
    readings = {part.path: part.reading for part in model.parts} if model else {}
    file = map_file(path) if path.is_file() else memoryview(b"")
    return explained(Problem(path, fault.rule, fault.offset, fault.reason), file, readings.get(path))


def _warnings(source: Source, model: Model) -> list[Problem]:
    found = [
        Problem(part.path, rule, offset, WARNINGS[rule])
        for part in model.parts
        for rule, offset in part.reading.disputed.items()
        if rule in model.disputed
    ]
    found += [
        Problem(model.index or source.path, rule, offset, WARNINGS[rule])
        for rule, offset in model.disputed.items()
        if rule.startswith(("shard.", "split."))
    ]
    path = source.entry
    if _EXTENSIONS.get(path.suffix.lower(), model.format) != model.format:
        message = f"this is a {model.format} file named {path.suffix}, and many loaders go by the name"
        found.append(Problem(path, "file.extension", 0, message, accident="wrong-extension"))
    return found
