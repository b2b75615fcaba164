"""Cases are frozen records with permanent ids. The decorators here put them in the catalogue."""

import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

from tensorproof.generators.builders.image import NOTHING_SETTLED, Expected, Image
from tensorproof.generators.builders.tree import Tree
from tensorproof.reference.dtypes.table import DTYPES


class Verdict(StrEnum):
    ACCEPT = "accept"
    OPTIONAL = "accept (optional)"
    REJECT = "reject"
    STRICT = "reject (strict)"
    EITHER = "either"

    @property
    def is_valid(self) -> bool:
        return self in (Verdict.ACCEPT, Verdict.OPTIONAL)

    @property
    def is_invalid(self) -> bool:
        return self in (Verdict.REJECT, Verdict.STRICT)


_FILE_DEMANDS = {
    Verdict.ACCEPT: "It must load, with exactly the names, dtypes, shapes, bytes and metadata written.",
    Verdict.OPTIONAL: "It must load exactly, or be refused by a loader that lacks the dtype.",
    Verdict.REJECT: "It must be refused, at the latest once every tensor has been read.",
    Verdict.STRICT: "It is forbidden, yet readable. Loading it is lenient, and fails only with --pedantic.",
    Verdict.EITHER: "It may be refused. If it loads, whatever has only one reading must be right.",
}

_VALUE_DEMANDS = {
    Verdict.ACCEPT: "The result must be right.",
    Verdict.OPTIONAL: "A subject that has the feature must get it right.",
    Verdict.EITHER: "It may be refused. Otherwise, whatever has only one right answer must be right.",
}


@dataclass(frozen=True)
class Format:
    """A container format: its name is also its file extension and its pytest marker.

    A set of such files has a `suffix` to its hook.
    """

    name: str
    prefix: str
    dtype_group: str
    suffix: str = ""

    @property
    def hook(self) -> str:
        return f"load_{self.name}{self.suffix}"

    @property
    def basic(self) -> str:
        return f"{self.prefix}.basic"

    def dtype_basic(self, dtype: str) -> str:
        """The id of the case that shows whether a loader has this dtype at all."""
        return f"{self.dtype_group}.{DTYPES[dtype].slug}"


SAFETENSORS = Format("safetensors", "st", "st.dtype")
GGUF = Format("gguf", "gguf", "gguf.type")
SHARDS = Format("safetensors", "shard", "st.dtype", "_dir")
SPLITS = Format("gguf", "split", "gguf.type", "_split")
FORMATS = {container.prefix: container for container in (SAFETENSORS, GGUF, SHARDS, SPLITS)}


@dataclass(frozen=True)
class Sample:
    """One input: a file, or a set of them. The label tells apart the inputs of a sweep."""

    data: bytes | Tree
    label: str = ""

    @property
    def expected(self) -> Expected:
        return self.data.expected if isinstance(self.data, Image | Tree) else NOTHING_SETTLED


@dataclass(frozen=True, kw_only=True)
class Case(ABC):
    """An id is RULE or RULE/variant. A refusal counts only if the subject loads the case `twin`."""

    id: str
    verdict: Verdict
    authority: str
    summary: str
    twin: str | None = None
    family: ClassVar[str]
    demands: ClassVar[Mapping[Verdict, str]] = _VALUE_DEMANDS
    # A run turns it into RULE/NAME for each name in a hook that is a mapping.
    is_for_each_name: ClassVar[bool] = False

    @property
    def rule(self) -> str:
        return self.id.partition("/")[0]

    @property
    def variant(self) -> str:
        return self.id.partition("/")[2]

    @property
    def markers(self) -> frozenset[str]:
        """All by which `-m` selects it. `marker` is the one under which it is listed."""
        return frozenset([self.marker])

    @property
    def dtype_name(self) -> str:
        """The one dtype that the case is about, if there is one."""
        return ""

    @property
    def scheme_name(self) -> str:
        """Likewise the packed scheme."""
        return ""

    @property
    @abstractmethod
    def hooks(self) -> tuple[str, ...]:
        """The case applies to a subject that has any of these."""

    @property
    @abstractmethod
    def marker(self) -> str: ...

    @property
    @abstractmethod
    def extension(self) -> str:
        """That of the file in which a failing input is saved."""


@dataclass(frozen=True, kw_only=True)
class LoaderCase(Case):
    family: ClassVar[str] = "loader"
    demands: ClassVar[Mapping[Verdict, str]] = _FILE_DEMANDS

    @property
    def format(self) -> Format:
        return FORMATS[self.id.partition(".")[0]]

    @property
    def hooks(self) -> tuple[str, ...]:
        return (self.format.hook,)

    @property
    def dtype_name(self) -> str:
        return next((name for name in DTYPES if self.rule == self.format.dtype_basic(name)), "")

    @property
    def extension(self) -> str:
        return self.format.name

    @property
    def marker(self) -> str:
        return self.format.name


Make = Callable[[], bytes | Tree] | Callable[[], Iterable[tuple[str, bytes | Tree]]]
M = TypeVar("M", bound=Make)


@dataclass(frozen=True, kw_only=True)
class FileCase(LoaderCase):
    """One file, or the labelled files of a sweep.

    `needs_data`: only a reader of tensor data must notice the defect.
    `warns_only`: the official loader itself reads something else, so a difference is advisory.
    `reloads`: the first file's tensors are kept while the second is loaded.
    `replaces`: the second file takes the path of the first, after that was loaded.
    `is_real_size`: the header is as large as a real model's, so a sound loader may be slow.
    """

    make: Make
    needs_data: bool = False
    warns_only: bool = False
    reloads: bool = False
    replaces: bool = False
    is_real_size: bool = False

    def samples(self) -> Iterator[Sample]:
        made = self.make()
        if isinstance(made, bytes | Tree):
            yield Sample(made)
        else:
            yield from (Sample(data, label) for label, data in made)


@dataclass(frozen=True, kw_only=True)
class PropertyCase(LoaderCase):
    """A seeded search through generated files of the case's verdict."""

    @property
    def marker(self) -> str:
        return "property"


REGISTERED: dict[str, Case] = {}
# For each id, the module whose import registered it.
ORIGINS: dict[str, str] = {}


def register(case: Case) -> None:
    if REGISTERED.setdefault(case.id, case) is not case:
        raise ValueError(f"the case id {case.id} is taken")
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    ORIGINS.setdefault(case.id, frame.f_globals.get("__name__", ""))


def add(case_id: str, verdict: Verdict, authority: str, summary: str, make: Make, **details: Any) -> None:
    """Register a file case. Unless it is valid or names another, its twin is the format's basic file."""
    if not verdict.is_valid:
        details.setdefault("twin", FORMATS[case_id.partition(".")[0]].basic)
    register(
        FileCase(id=case_id, verdict=verdict, authority=authority, summary=summary, make=make, **details)
    )


def _decorator(case_id: str, verdict: Verdict, authority: str, details: dict[str, Any]) -> Callable[[M], M]:
    def decorate(make: M) -> M:
        add(case_id, verdict, authority, " ".join((inspect.getdoc(make) or "").split()), make, **details)
        return make

    return decorate


def accepts(case_id: str, authority: str, optional: bool = False, **details: Any) -> Callable[[M], M]:
    return _decorator(case_id, Verdict.OPTIONAL if optional else Verdict.ACCEPT, authority, details)


def rejects(case_id: str, authority: str, strict: bool = False, **details: Any) -> Callable[[M], M]:
    return _decorator(case_id, Verdict.STRICT if strict else Verdict.REJECT, authority, details)


def either(case_id: str, authority: str, **details: Any) -> Callable[[M], M]:
    return _decorator(case_id, Verdict.EITHER, authority, details)
