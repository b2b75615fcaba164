"""Shapes."""

from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, LIBRARY, file_of, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects

_BOTH = f"{FORMAT}; {LIBRARY}"
_EMPTY = "st.shape.empty-only"


def _shaped(shape: tuple[int, ...]) -> bytes:
    return file_of(("a", "F32", shape)).build()


_shape: tuple[int, ...]
for _name, _shape, _summary in (
    ("scalar", (), "The shape is [] with one element; the rank stays 0."),
    ("ones", (1, 1, 3, 1), "The shape is [1, 1, 3, 1]; the ones are kept."),
    ("ones/single", (1,), "The shape is [1], which is no scalar."),
    ("rank8", (2, 1, 3, 2, 1, 2, 5, 2), "The rank is 8."),
    ("empty-only", (0,), "The only tensor has shape [0], and there is no data."),
    ("square", (5, 5), "A square matrix, which keeps its shape if it is transposed."),
    ("wide", (70_001,), "An extent does not fit 16 bits."),
):
    add(f"st.shape.{_name}", Verdict.ACCEPT, FORMAT, _summary, partial(_shaped, _shape))

for _name, _shape, _twin, _authority, _summary in (
    (
        "rank100",
        (1,) * 100,
        "st.shape.rank8",
        "the format sets no limit; array libraries do",
        "The rank is 100.",
    ),
    (
        "empty-wide",
        (0, 2**32 + 3),
        _EMPTY,
        "it is valid, but beyond libraries with 32-bit extents",
        "An empty tensor has shape [0, 2^32 + 3].",
    ),
    (
        "empty-overflow",
        (2**40, 2**40, 0),
        _EMPTY,
        "the format calls it empty; the official library's running product overflows",
        "An empty tensor has shape [2^40, 2^40, 0].",
    ),
):
    add(f"st.shape.{_name}", Verdict.EITHER, _authority, _summary, partial(_shaped, _shape), twin=_twin)


@accepts("st.shape.empty-inner", FORMAT)
def empty_inner() -> bytes:
    """A tensor of shape [3, 0, 2] lies between two ordinary ones."""
    return file_of(("a", "F32", (2, 3)), ("b", "F32", (3, 0, 2)), ("c", "F32", (4,))).build()


@accepts("st.shape.empty-shared", FORMAT)
def empty_shared() -> bytes:
    """Several empty tensors share offsets, at the start and at the end of the data."""
    shapes = {"a": (0,), "b": (0, 2), "c": (2, 3), "d": (0,), "e": (4, 0)}
    return file_of(*((name, "F32", shape) for name, shape in shapes.items())).build()


@accepts("st.shape.empty-shared/listed-last", FORMAT)
def empty_listed_last() -> bytes:
    """An empty tensor is listed after the ordinary one that starts at the same offset."""
    return file_of(("a", "F32", (0,)), ("b", "F32", (2, 3))).reversed().build()


@rejects("st.shape.scalar-no-bytes", FORMAT, twin="st.shape.scalar")
def scalar_no_bytes() -> bytes:
    """A scalar has a range of no bytes."""
    return file_of(("a", "F32", (0,)), ("b", "F32", (4,))).with_field("a", "shape", "[]").build()


@rejects("st.shape.too-large/last", _BOTH)
def too_large_last() -> bytes:
    """The last tensor's shape needs 20 bytes, and its range has 16."""
    return two_tensors().with_field("b", "shape", "[5]").build()


@rejects("st.shape.too-small/part-element", _BOTH)
def part_element() -> bytes:
    """A range has one byte more than its shape needs."""
    file = two_tensors()
    return file.with_offsets("b", 24, 41).with_data(file.data + b"\x01").build()


def _shape_text(text: str) -> bytes:
    return two_tensors().with_field("a", "shape", text).build()


# Each text replaces [2,3], over a range of 24 bytes.
for _name, _verdict, _text, _summary in (
    ("empty-with-bytes", Verdict.REJECT, "[0]", "An empty tensor has a range of 24 bytes."),
    ("too-small", Verdict.REJECT, "[5]", "The shape needs 20 bytes, and the range has 24."),
    ("too-large", Verdict.REJECT, "[7]", "The shape needs 28 bytes, and the range has 24."),
    ("minus-one", Verdict.REJECT, "[-1,3]", "An extent is -1, which a reshape would infer."),
    ("two-negatives", Verdict.REJECT, "[-2,-3]", "Two negative extents have the right product."),
    ("fraction", Verdict.REJECT, "[2.5,3]", "An extent is 2.5, and would fit if it were rounded down."),
    ("fraction/right-product", Verdict.REJECT, "[1.5,4]", "An extent is 1.5, and the product is right."),
    ("string", Verdict.STRICT, '["2","3"]', "The extents are strings."),
    ("bool", Verdict.REJECT, "[true,6]", "An extent is true."),
    ("null", Verdict.REJECT, "null", "The shape is null."),
    ("bare-number", Verdict.STRICT, "6", "The shape is a number, not a list."),
    ("nested", Verdict.REJECT, "[[2,3]]", "The shape is a list inside a list."),
    ("wrap32", Verdict.REJECT, f"[{2**32 + 2},3]", "An extent is right only in its low 32 bits."),
    ("wrap-count", Verdict.REJECT, f"[{2**63 + 3},2]", "The element count wraps 64 bits to the right value."),
    ("wrap-bytes", Verdict.REJECT, f"[{2**62 + 6}]", "The size in bytes wraps 64 bits to the right value."),
    ("leading-zero", Verdict.STRICT, "[02,3]", "An extent is written 02."),
):
    add(f"st.shape.{_name}", _verdict, _BOTH, _summary, partial(_shape_text, _text))


@either("st.shape.integral-float", "the format leaves number spellings open; the official library refuses")
def integral_float() -> bytes:
    """The extents are written 2.0 and 3e0."""
    return _shape_text("[2.0,3e0]")
