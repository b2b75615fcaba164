"""The cases for `slice_safetensors`: every index of a kind, on small tensors."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

from tensorproof.generators.builders.image import Image
from tensorproof.generators.builders.safetensors import file_of
from tensorproof.generators.cases import Case, Verdict, register
from tensorproof.reference.dtypes.table import SAFETENSORS_DTYPES
from tensorproof.reference.safetensors.slices import Index

NUMPY = "NumPy's basic indexing of the whole tensor; a clean refusal is allowed"
ALL = slice(None)
SHAPES: dict[str, tuple[int, ...]] = {"vector": (5,), "matrix": (4, 6), "cube": (3, 4, 5)}
Parts = Callable[[int], Iterable[int | slice]]
Requests = Iterator[tuple[str, Index]]


@dataclass(frozen=True, kw_only=True)
class SliceCase(Case):
    """`requests` gives tensor names with indices. One that NumPy refuses must be refused."""

    family: ClassVar[str] = "slice"
    requests: Callable[[], Requests]
    dtype: str = "F32"
    # The kind of index, for the cases that are about one.
    kind: str = ""

    hooks = ("slice_safetensors",)
    marker = "slice"
    extension = "safetensors"

    @property
    def dtype_name(self) -> str:
        return self.dtype

    def file(self) -> Image:
        """Other tensors lie on both sides, so that a read past an end finds plausible numbers."""
        shapes = {**SHAPES, "scalar": (), "nothing": (0, 3)} if self.dtype == "F32" else {"matrix": (4, 8)}
        specs = [(name, self.dtype, shape) for name, shape in shapes.items()]
        return file_of(("before", "F32", (64,)), *specs, ("after", "F32", (64,))).build()


def _on_each_axis(parts: Parts) -> Callable[[], Requests]:
    def requests() -> Requests:
        for name, shape in SHAPES.items():
            for axis, extent in enumerate(shape):
                yield from ((name, (*[ALL] * axis, part)) for part in parts(extent))

    return requests


def _on_all_axes(parts: Parts) -> Callable[[], Requests]:
    return lambda: (
        (name, index) for name in ("matrix", "cube") for index in product(*map(parts, SHAPES[name]))
    )


def _ranges(extent: int) -> list[slice]:
    closed = [slice(start, stop) for start in range(extent) for stop in range(start + 1, extent + 1)]
    return [*closed, ALL, *(it for end in range(1, extent) for it in (slice(end, None), slice(None, end)))]


def _from_the_end(extent: int) -> list[slice]:
    ends = [None, *range(-extent, extent + 1)]
    both = [slice(start, stop) for start in ends for stop in ends if min(start or 0, stop or 0) < 0]
    return [it for it in both if range(extent)[it]]


def _steps(extent: int, steps: Iterable[int]) -> list[slice]:
    ends = [None, *range(extent)]
    return [it for step in steps for a in ends for b in ends if range(extent)[it := slice(a, b, step)]]


_KINDS: dict[str, tuple[str, Callable[[], Requests]]] = {
    "range": ("Every range that is not empty, on each axis.", _on_each_axis(_ranges)),
    "range/every-axis": (
        "Ranges on all axes at once.",
        _on_all_axes(lambda n: (slice(0, 1), slice(1, n - 1), slice(2, n), ALL)),
    ),
    "integer": ("Every integer on each axis, which drops that axis.", _on_each_axis(range)),
    "integer/every-axis": (
        "Integers and ranges on all axes at once.",
        _on_all_axes(lambda n: (0, n - 1, slice(1, n), ALL)),
    ),
    "negative": ("Ranges whose ends count from the end.", _on_each_axis(_from_the_end)),
    "negative/integer": ("Integers that count from the end.", _on_each_axis(lambda n: range(-n, 0))),
    "empty": (
        "Ranges that stop where they start.",
        _on_each_axis(lambda n: [slice(it, it) for it in range(n)]),
    ),
    "empty/at-end": (
        "An empty range that starts at the extent.",
        _on_each_axis(lambda n: [slice(n, n), slice(n, None)]),
    ),
    "empty/tensor": (
        "A tensor with no elements.",
        lambda: (("nothing", it) for it in ((ALL,), (ALL, slice(1, 3)), (ALL, 1))),
    ),
    "reversed": ("Ranges with a negative step.", _on_each_axis(lambda n: _steps(n, (-1, -2)))),
    "reversed/ends": (
        "Ranges that stop before they start, and so are empty.",
        _on_each_axis(lambda n: [slice(a, b) for a in range(n) for b in range(a)]),
    ),
    "stepped": (
        "Ranges with steps from 1 to past the extent.",
        _on_each_axis(lambda n: _steps(n, (1, 2, 3, n + 1))),
    ),
    "stepped/every-axis": (
        "Steps on all axes at once.",
        _on_all_axes(lambda n: (slice(0, n, 2), slice(1, n, 2), 1, ALL)),
    ),
    "past-end": (
        "Ranges that reach past an end, and are cut there.",
        _on_each_axis(
            lambda n: [slice(1, n + 1), slice(0, 2**32 + 1), slice(-n - 1, 2), slice(n + 1, n + 2)]
        ),
    ),
    "whole": ("The empty index, on a scalar too.", lambda: ((name, ()) for name in (*SHAPES, "scalar"))),
}
_INVALID: dict[str, tuple[str, Callable[[], Requests]]] = {
    "out-of-range": ("Integers outside the extent.", _on_each_axis(lambda n: (n, n + 1, -n - 1, 2**32))),
    "too-many": (
        "More indices than axes.",
        lambda: ((name, (0,) * (len(it) + 1)) for name, it in SHAPES.items()),
    ),
}


def _rows() -> Requests:
    return (("matrix", (rows,)) for rows in (slice(1, 3), slice(0, 1), slice(3, 4)))


def _columns() -> Requests:
    return (("matrix", (rows, slice(1, 6))) for rows in (ALL, slice(1, 3)))


def _add(
    name: str,
    verdict: Verdict,
    summary: str,
    requests: Callable[[], Requests],
    dtype: str = "F32",
    twin: str | None = "slice.basic",
    kind: str = "",
) -> None:
    register(
        SliceCase(
            id=f"slice.{name}",
            verdict=verdict,
            authority=NUMPY,
            summary=summary,
            twin=twin,
            requests=requests,
            dtype=dtype,
            kind=kind,
        )
    )


_add("basic", Verdict.OPTIONAL, "Whole rows of an F32 matrix.", _rows, twin=None)
for _verdict, _kinds in ((Verdict.EITHER, _KINDS), (Verdict.REJECT, _INVALID)):
    for _name, (_summary, _requests) in _kinds.items():
        _add(
            _name,
            _verdict,
            _summary,
            _requests,
            twin="slice.integer" if _verdict.is_invalid else "slice.basic",
            kind=_name,
        )
for _dtype in SAFETENSORS_DTYPES.values():
    _rule = f"dtype.{_dtype.slug}"
    _add(_rule, Verdict.OPTIONAL, f"Whole rows of {_dtype.name}.", _rows, _dtype.name, twin=None)
    # Libraries count the columns of a narrower type in pairs, or not at all.
    if _dtype.bits >= 8:
        _add(
            f"{_rule}/columns",
            Verdict.EITHER,
            f"Columns of {_dtype.name}.",
            _columns,
            _dtype.name,
            f"slice.{_rule}",
        )
