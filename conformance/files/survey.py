"""Reading a user's model as far as it can be read, with everything that is wrong in it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tensorproof.conformance.files.accidents import explained
from tensorproof.conformance.files.disputes import WARNINGS
from tensorproof.conformance.files.problems import Problem
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.faults import Faults
from tensorproof.reference.mapped import map_file
from tensorproof.reference.models import read_model
from tensorproof.reference.parts import Model
from tensorproof.reference.shards import INDEX_SUFFIX
from tensorproof.reference.splits import PART_NAME

_EXTENSIONS = {".gguf": "gguf", ".safetensors": "safetensors"}
_PICKLES = re.compile(r".*\.(bin|pt|pth|ckpt)")


@dataclass
class Survey:
    """`model` is None if too little could be read. With errors, it may lack tensors or parts."""

    path: Path
    model: Model | None
    errors: list[Problem]
    warnings: list[Problem] = field(default_factory=list)


def models_in(path: Path) -> list[Path]:
    """A folder stands for its safetensors model, and for each GGUF file or split set in it."""
    if not path.is_dir():
        return [path]
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    firsts: dict[object, Path] = {}
    for name in names:
        if name.endswith(".gguf"):
            part = PART_NAME.fullmatch(name)
            firsts.setdefault(part.group(1, 3) if part else name, path / name)
    has_own = not firsts or any(name.endswith((".safetensors", INDEX_SUFFIX)) for name in names)
    return [*[path] * has_own, *firsts.values()]


def survey(path: Path) -> Survey:
    """Only headers are read. A path that cannot be read raises `OSError`."""
    faults, model = Faults(tolerant=True), None
    try:
        model = read_model(path, faults)
    except InvalidFile as error:
        faults.found.append(error)
    errors = [_error(fault, fault.path or path, model) for fault in faults.found]
    return Survey(path, model, errors, _warnings(path, model) if model else [])


def _error(fault: InvalidFile, path: Path, model: Model | None) -> Problem:
    problem = Problem(path, fault.rule, fault.offset, fault.reason)
    if fault.rule == "shard.empty-directory" and (
        pickles := list(filter(_PICKLES.fullmatch, os.listdir(path)))
    ):
        return Problem(path, fault.rule, 0, f"{fault.reason}; {min(pickles)} is in neither format")
    readings = {part.path: part.reading for part in model.parts} if model else {}
    file = map_file(path) if path.is_file() else memoryview(b"")
    return explained(problem, file, readings.get(path))


def _warnings(path: Path, model: Model) -> list[Problem]:
    found = [
        Problem(part.path, rule, offset, WARNINGS[rule])
        for part in model.parts
        for rule, offset in part.reading.disputed.items()
        if rule in model.disputed
    ]
    found += [
        Problem(model.index or path, rule, offset, WARNINGS[rule])
        for rule, offset in model.disputed.items()
        if rule.startswith(("shard.", "split."))
    ]
    if path.is_file() and _EXTENSIONS.get(path.suffix.lower(), model.format) != model.format:
        message = f"this is a {model.format} file named {path.suffix}, and many loaders go by the name"
        found.append(Problem(path, "file.extension", 0, message, accident="wrong-extension"))
    return found
