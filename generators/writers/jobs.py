"""The records of the cases for writers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tensorproof.generators.cases import Case, Format
from tensorproof.generators.contents import tensor
from tensorproof.generators.writers.views import logical
from tensorproof.reference.tensors import Tensor

Situation = Literal["fresh", "twice", "repeated", "over-longer", "over-mapped", "over-loaded", "over-refused"]


@dataclass(frozen=True)
class Source:
    """A view of `base`. Sources with the very same `base` share their memory."""

    base: Tensor
    view: str = "dense"

    @property
    def values(self) -> Tensor:
        return logical(self.base, self.view)


def ordinary(name: str, dtype: str = "F32", shape: tuple[int, ...] = (4, 6), view: str = "dense") -> Source:
    return Source(tensor(dtype, shape, f"written {name}"), view)


@dataclass(frozen=True)
class Job:
    """One call of a writer. A GGUF job's metadata holds `Typed` values.

    `filler` adds a string of so many bytes to the metadata, which only the worker makes.
    """

    tensors: Mapping[str, Source]
    metadata: Mapping[str, Any] | None = field(default=None)
    label: str = ""
    filler: int = 0


@dataclass(frozen=True, kw_only=True)
class WriterCase(Case):
    """`situation` says what is at the path beforehand, or how often the save is made.

    `dtype` is that of a dtype's basic case.
    """

    family: ClassVar[str] = "writer"
    container: Format
    jobs: Callable[[], Iterable[Job]]
    situation: Situation = "fresh"
    dtype: str | None = None
    # It is tried under the limits for a real model's header.
    is_real_size: bool = False
    # Why a refusal, although allowed, is advisory.
    objection: str = ""
    # It applies only if the subject's array library has its views.
    is_about_views: bool = False
    # Several of its tensors lie in one array.
    shares_memory: bool = False

    @property
    def dtype_name(self) -> str:
        return self.dtype or ""

    @property
    def hooks(self) -> tuple[str, ...]:
        return (f"save_{self.container.name}",)

    @property
    def marker(self) -> str:
        return "writer"

    @property
    def extension(self) -> str:
        return self.container.name
