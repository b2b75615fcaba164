"""A model as the files that hold it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.storage.faults import Faults
from tensorproof.reference.storage.mapped import Reading, map_file
from tensorproof.reference.tensors import Checkpoint, Tensor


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
    tensors: dict[str, Tensor]
    disputed: dict[str, int]
    index: Path | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.tensors, self.parts[0].reading.checkpoint.metadata if self.parts else {})


def whole_model(format: Literal["safetensors", "gguf"], part: Part) -> Model:
    return Model(format, (part,), part.reading.tensors, part.reading.disputed)


def read_part(
    path: Path, read: Callable[[memoryview, Faults], Reading], renamed: dict[str, str], faults: Faults
) -> Part:
    """An error names the file. `renamed` maps the starts of single-file rules to the rules of a set."""

    def placed(error: InvalidFile) -> InvalidFile:
        rule = next((new for old, new in renamed.items() if error.rule.startswith(old)), error.rule)
        return InvalidFile(rule, error.offset, error.reason, path)

    file, own = map_file(path), Faults(faults.tolerant)
    try:
        return Part(path, file, read(file, own))
    except InvalidFile as error:
        raise placed(error) from None
    finally:
        faults.found += map(placed, own.found)


def disputes_of(parts: list[Part]) -> dict[str, int]:
    return {rule: offset for part in reversed(parts) for rule, offset in part.reading.disputed.items()}
