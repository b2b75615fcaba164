"""A model as the files that hold it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.mapped import Reading, map_file
from tensorproof.reference.tensors import Checkpoint


@dataclass(frozen=True)
class Part:
    path: Path
    file: memoryview
    reading: Reading


@dataclass(frozen=True)
class Model:
    """`disputed` has the `either` rules that the model touches, each with a byte offset in some part.

    `index` is the index file of a sharded model.
    """

    format: Literal["safetensors", "gguf"]
    parts: tuple[Part, ...]
    checkpoint: Checkpoint
    disputed: dict[str, int]
    index: Path | None = None


def read_part(path: Path, read: Callable[[memoryview], Reading], renamed: dict[str, str]) -> Part:
    """An error names the file. `renamed` maps the starts of single-file rules to the rules of a set."""
    file = map_file(path)
    try:
        return Part(path, file, read(file))
    except InvalidFile as error:
        rule = next((new for old, new in renamed.items() if error.rule.startswith(old)), error.rule)
        raise InvalidFile(rule, error.offset, error.reason, path) from None


def disputes_of(parts: list[Part]) -> dict[str, int]:
    return {rule: offset for part in reversed(parts) for rule, offset in part.reading.disputed.items()}
