"""The `file/*` cases. They are made for each run, and are not in the catalogue."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from tensorproof.generators.cases import Case, Format

FILE_RULE = "file"


@dataclass(frozen=True, kw_only=True)
class UserCase(Case):
    # What the user named.
    path: Path


@dataclass(frozen=True, kw_only=True)
class UserFileCase(UserCase):
    """The model is loaded, or else its tensors are decoded."""

    family: ClassVar[str] = "file"
    # For each format of hook, the path that it is given.
    loadable: tuple[tuple[Format, Path], ...] = ()

    marker = "file"
    extension = ""

    @property
    def hooks(self) -> tuple[str, ...]:
        return tuple(container.hook for container, _ in self.loadable) or ("dequantize", "dequantize_into")


@dataclass(frozen=True, kw_only=True)
class PackedFileCase(UserCase):
    family: ClassVar[str] = "packed-file"
    # Why the reference does not decode this checkpoint, which may be sound.
    refusal: str = ""

    hooks = ("dequantize_packed",)
    marker = "packed"
    extension = ""


@dataclass(frozen=True, kw_only=True)
class MatmulFileCase(UserCase):
    """Products by the model's tensors of block types, or by its packed layers."""

    family: ClassVar[str] = "matmul-file"
    hook: Literal["linear", "linear_packed"]
    # As for `PackedFileCase`.
    refusal: str = ""

    marker = "matmul"
    extension = ""

    @property
    def hooks(self) -> tuple[str, ...]:
        return (self.hook,)


def is_file_case(case_id: str) -> bool:
    return case_id.startswith(f"{FILE_RULE}/")
