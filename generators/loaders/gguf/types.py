"""Tensor types."""

from functools import partial

from tensorproof.generators.builders.gguf import BOTH, GGML, GgufFile, file_of, two_tensors
from tensorproof.generators.cases import Verdict, add
from tensorproof.generators.contents import edge_codes, tensor_of_codes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import GGML_DTYPES

# Later types exist only in ggml's source.
_LAST_SPECIFIED_ID = 39


def _ordinary(dtype: DType) -> bytes:
    return file_of(("a.weight", dtype.name, (2, 3 * max(dtype.elements, 4))), ("b", "F32", (8,))).build()


def _stacked(dtype: DType) -> bytes:
    return file_of(
        ("a.weight", dtype.name, (3, 2, 2 * dtype.elements)), ("b.weight", dtype.name, (2 * dtype.elements,))
    ).build()


def _edges(dtype: DType) -> bytes:
    return GgufFile([("a", tensor_of_codes(dtype.name, edge_codes(dtype)))]).build()


for _number, _dtype in sorted(GGML_DTYPES.items()):
    _id, _authority = f"gguf.type.{_dtype.slug}", BOTH if _number <= _LAST_SPECIFIED_ID else GGML
    _verdict = Verdict.ACCEPT if _dtype.name == "F32" else Verdict.OPTIONAL
    _size = (
        f"{_dtype.bits // 8} bytes for {_dtype.elements} elements"
        if _dtype.is_block
        else f"{_dtype.bits} bits"
    )
    _summary = f"Two rows of type {_number}, {_dtype.name} ({_size}), then an F32 tensor."
    add(_id, _verdict, _authority, _summary, partial(_ordinary, _dtype))
    if _dtype.name in ("Q8_0", "Q6_K"):
        _summary = f"Tensors of {_dtype.name} have three extents, as experts do, and one."
        add(f"{_id}/ranks", _verdict, _authority, _summary, partial(_stacked, _dtype))
    if not _dtype.is_block:
        _summary = (
            f"{'All' if _dtype.bits <= 16 else 'The extreme'} codes of {_dtype.name}; every bit must survive."
        )
        add(f"{_id}/edges", _verdict, _authority, _summary, partial(_edges, _dtype))


def _numbered(number: int) -> bytes:
    return two_tensors().build().patch("tensor[1].type", number)


# A reader that only lists tensors may report an unknown type by its number.
for _name, _number, _state in (
    ("4", 4, "retired"),
    ("31", 31, "retired"),
    ("36", 36, "retired"),
    ("9999", 9999, "unassigned"),
    ("9999/high-bits", 2**16, "unassigned, and F32 in its low 16 bits"),
    ("max", 2**32 - 1, "unassigned"),
):
    _summary = f"A tensor has type {_number}, which is {_state}."
    add(f"gguf.type.id-{_name}", Verdict.REJECT, BOTH, _summary, partial(_numbered, _number), needs_data=True)
