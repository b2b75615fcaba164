"""The `writer.*` cases about tensors, which both formats share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from tensorproof.generators.builders.gguf import ARCHITECTURE, Typed
from tensorproof.generators.builders.series import NO_LEAK, NOTE, serial_tensors
from tensorproof.generators.cases import GGUF, SAFETENSORS, Format, Verdict, register
from tensorproof.generators.contents import edge_codes, tensor_of_codes
from tensorproof.generators.writers.jobs import Job, Source, WriterCase, ordinary
from tensorproof.generators.writers.views import VIEWS
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import GGML_DTYPES, SAFETENSORS_DTYPES

LOGICAL = "a writer stores the logical values in a file that the format allows, or refuses"
_INTACT = "a save must not lose or change what the caller has"
_NAMES = {
    "unicode": (
        "Names with accents, CJK, an emoji and a leading U+FEFF.",
        ("\xe9", "e\u0301", "\u5c64.\U0001f600", "\ufeffa"),
    ),
    "escapes": ("Names that JSON must escape.", ('a"b', "a\\b", "a\\u0041", "a\nb\t\x01", "\u2028")),
    "alike": (
        "Names that differ only in case, spaces, separators or leading zeros.",
        ("a", "A", "a ", "a.b", "a/b", "1", "01"),
    ),
    "field": (
        "Names that are also the names of the header's fields.",
        ("dtype", "shape", "data_offsets", "metadata"),
    ),
    "empty": ("The empty name.", ("",)),
    "long": ("A name of 63 bytes, the most that ggml holds.", ("n" * 63,)),
    "long/alike": (
        "Two names of 200 bytes that differ only at their ends.",
        ("n" * 199 + "a", "n" * 199 + "b"),
    ),
}


def add(
    container: Format, name: str, summary: str, jobs: Callable[[], Iterable[Job]], **details: Any
) -> None:
    """Unless the details say otherwise, a refusal is allowed once the basic file has been written."""
    rule = f"writer.{container.prefix}"
    details = {"verdict": Verdict.EITHER, "authority": LOGICAL, "twin": f"{rule}.basic"} | details
    register(WriterCase(id=f"{rule}.{name}", summary=summary, container=container, jobs=jobs, **details))


def basic() -> list[Job]:
    return [Job({"b": ordinary("b", shape=(2, 8)), "a": ordinary("a", shape=(8,))})]


def _of_dtype(dtype: DType) -> Iterator[Job]:
    after = ordinary("b", shape=(3,))
    yield Job(
        {"a.weight": ordinary("a", dtype.name, (3, 2 * dtype.elements if dtype.is_block else 12)), "b": after}
    )
    if dtype.kind in ("float", "int", "uint"):
        yield Job(
            {"a.weight": Source(tensor_of_codes(dtype.name, edge_codes(dtype)))}, label="the extreme codes"
        )


def _of_view(view: str, dtype: str) -> list[Job]:
    return [Job({"a": ordinary("a", dtype, view=view), "b": ordinary("b")})]


def _sharing(*views: str) -> list[Job]:
    base = ordinary("shared").base
    return [
        Job({f"t{number}": Source(base, view) for number, view in enumerate(views)} | {"z": ordinary("z")})
    ]


def _of_shapes(*shapes: tuple[int, ...]) -> list[Job]:
    return [Job({f"t{number}": ordinary(str(number), shape=shape) for number, shape in enumerate(shapes)})]


def _named(names: Iterable[str]) -> list[Job]:
    return [Job({name: ordinary(name, shape=(3,)) for name in names})]


def _every_remainder() -> Iterator[Job]:
    for size in range(1, 34):
        (job,) = _of_shapes((size,), (3,), (34 - size,))
        yield Job(
            {**job.tensors, "n" * size: ordinary("n")}, label=f"a name of {size} bytes and a tensor of {size}"
        )


def _mixed_widths() -> list[Job]:
    return [
        Job(
            {
                name: ordinary(name, dtype, (3,))
                for name, dtype in zip("abcd", ("I8", "F32", "F16", "F32"), strict=True)
            }
        )
    ]


def _over_pages() -> list[Job]:
    """The first tensor is new. It moves the others, which the old file holds."""
    return [
        Job(
            {
                "a": ordinary("a", shape=(40, 64)),
                "b": ordinary("b", shape=(256, 64)),
                "c": ordinary("c", shape=(128, 64)),
            }
        )
    ]


def serial_job(container: Format, number: int) -> Job:
    tensors = {name: Source(tensor) for name, tensor in serial_tensors(number).items()}
    if container is GGUF:
        return Job(tensors, dict([ARCHITECTURE, ("general.description", Typed("string", NOTE))]))
    return Job(tensors, {"note": NOTE})


def _unstorable() -> list[Job]:
    """Each format lacks one of these dtypes."""
    (job,) = basic()
    return [
        replace(job, tensors={**job.tensors, "y": ordinary("y", "Q4_0", (1, 32)), "z": ordinary("z", "U8")})
    ]


def _add_arrays(container: Format, dtypes: Iterable[DType]) -> None:
    new, rule = partial(add, container), f"writer.{container.prefix}"
    new("basic", "Two F32 tensors.", basic, verdict=Verdict.OPTIONAL, twin=None, dtype="F32")
    for dtype in dtypes:
        summary, jobs = f"Every bit of {dtype.name} is stored as given.", partial(_of_dtype, dtype)
        new(f"dtype.{dtype.slug}", summary, jobs, verdict=Verdict.OPTIONAL, twin=None, dtype=dtype.name)
    new_view = partial(new, is_about_views=True)
    for name, view in VIEWS.items():
        if name.startswith("conjugated") and container is SAFETENSORS:
            new_view(f"view.{name}", view.summary, partial(_of_view, name, "C64"), twin=f"{rule}.dtype.c64")
        elif name != "dense" and not name.startswith("conjugated"):
            new_view(f"view.{name}", view.summary, partial(_of_view, name, "F32"))
    for name in ("F16", "BF16", "I8"):
        summary, views = f"A transposed view of {name}.", partial(_of_view, "transposed", name)
        new_view(f"view.transposed/{name.lower()}", summary, views, twin=f"{rule}.dtype.{name.lower()}")
    new_tied = partial(new, shares_memory=True)
    new_tied("tied", "One array under two names.", partial(_sharing, "dense", "dense"))
    new_tied("tied/transposed", "An array and its transpose.", partial(_sharing, "dense", "transposed"))
    new_tied(
        "tied/disjoint",
        "Two halves of one array; refusing them is advisory.",
        partial(_sharing, "top", "bottom"),
        objection="refused two halves of one array, although they share no byte",
    )
    new_tied(
        "tied/overlapping", "Overlapping rows of one array.", partial(_sharing, "top", "offset", "dense")
    )
    new_tied(
        "tied/empty",
        "An array, and an empty view at its address.",
        partial(_sharing, "none", "dense", "none"),
    )


def _add_files(container: Format) -> None:
    new = partial(add, container)
    new(
        "shape.empty",
        "Tensors with no elements, around one that has some.",
        partial(_of_shapes, (0,), (3,), (0, 4), (0,)),
    )
    new("shape.scalar", "A tensor with no axes.", partial(_of_shapes, (), (3,)))
    new("shape.ones", "Extents of 1 at both ends.", partial(_of_shapes, (1,), (1, 3), (3, 1), (1, 2, 1)))
    new("shape.four-axes", "Three and four unequal extents.", partial(_of_shapes, (2, 3, 5), (2, 3, 4, 5)))
    new("no-tensors", "No tensors at all.", lambda: [Job({})])
    new("many", "300 tensors.", partial(_of_shapes, *[(2,)] * 300), verdict=Verdict.OPTIONAL)
    new(
        "padding",
        "Headers and tensors of every length modulo the alignment.",
        _every_remainder,
        verdict=Verdict.OPTIONAL,
    )
    new("padding/mixed-widths", "Narrow tensors of odd length before wide ones.", _mixed_widths)
    new(
        "lifetime.released",
        "One file after another is saved. Memory that is never given back is advisory.",
        lambda: [serial_job(container, 0)],
        situation="repeated",
        authority=NO_LEAK,
    )
    for name, (summary, names) in _NAMES.items():
        new(f"name.{name}", summary, partial(_named, names))
    for situation, summary, jobs in (
        ("over-longer", "A longer file is at the path, and none of it may remain.", basic),
        ("over-mapped", "The arrays are mapped from the very file that is saved over.", _over_pages),
        ("over-loaded", "The subject saves what its own loader returned over the same file.", _over_pages),
        ("over-refused", "A refused save should leave the old file; losing it is advisory.", _unstorable),
    ):
        new(situation, summary, jobs, situation=situation, authority=_INTACT)


for _container, _dtypes in ((SAFETENSORS, SAFETENSORS_DTYPES.values()), (GGUF, GGML_DTYPES.values())):
    _add_arrays(_container, _dtypes)
    _add_files(_container)
