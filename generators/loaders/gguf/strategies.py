"""Generated GGUF files."""

import struct
from collections.abc import Collection
from typing import Any

from hypothesis import strategies as st

from tensorproof.generators.builders.gguf import ARCHITECTURE, QUANTIZED, GgufFile, Typed
from tensorproof.generators.builders.image import Image
from tensorproof.generators.loaders import strategies as common
from tensorproof.generators.loaders.strategies import ANY_NUMBER, Damaged, far_beyond, patched
from tensorproof.reference.gguf.values import VALUE_TYPES

# Fifteen characters of four bytes stay under ggml's limit of 63 bytes.
_NAMES = common.text(15, nul=False).filter(bool)
_KEYS = st.text("abz_09", min_size=1, max_size=20).map("test.k".__add__)
_SHAPES = st.lists(st.sampled_from([1, 2, 3, 5]), min_size=1, max_size=4)


def _items(kind: str) -> st.SearchStrategy[Any]:
    if kind == "string":
        return common.text(20, nul=False)
    if kind == "bool":
        return st.booleans()
    if kind.startswith("f"):
        return st.floats(width=32 if kind == "f32" else 64)
    values = 256 ** struct.calcsize(VALUE_TYPES[kind])
    return st.integers(0, values - 1) if kind.startswith("u") else st.integers(-values // 2, values // 2 - 1)


_VALUES = st.one_of(
    [
        st.builds(Typed, st.just(kind), _items(kind) | st.lists(_items(kind), max_size=4))
        for kind in VALUE_TYPES
        if kind != "array"
    ]
)


@st.composite
def valid(draw: st.DrawFn, dtypes: Collection[str], min_tensors: int = 0) -> Image:
    """Files that every loader with these dtypes must read exactly."""
    tensors = draw(common.tensors(dtypes, _NAMES, _SHAPES, min_size=min_tensors))
    entries = [ARCHITECTURE, QUANTIZED, *draw(st.dictionaries(_KEYS, _VALUES, max_size=4)).items()]
    file = GgufFile(list(tensors.items()), entries, version=draw(st.sampled_from([3, 2])))
    if alignment := draw(st.sampled_from([None, 8, 16, 32, 64, 256])):
        file = file.aligned(alignment)
    shuffled = draw(st.permutations(file.metadata))
    return GgufFile(file.tensors, shuffled, file.version, alignment=file.alignment).build()


@st.composite
def damaged(draw: st.DrawFn, dtypes: Collection[str]) -> Damaged:
    """Files that every loader must refuse."""
    image = draw(valid(dtypes, min_tensors=1))
    value_types = _fields(image, "value", "type")
    places = [field for field in image.fields if ".extent[" in field or field.endswith(".offset")]
    choices: list[st.SearchStrategy[Damaged]] = [
        common.cut(image),
        patched(image, _fields(image, "", ("count", "length")), far_beyond),
        patched(image, places, far_beyond, needs_data=True),
        patched(image, value_types, lambda old: st.sampled_from([13, 255, 256 + old, 2**31 + old])),
        patched(image, _fields(image, "tensor", ".type"), lambda old: st.just(2**16 + old), needs_data=True),
        patched(image, ["magic", "version"], lambda old: st.sampled_from([0, old + 2**8, old + 2**16])),
    ]
    return draw(st.one_of(choices))


@st.composite
def mutated(draw: st.DrawFn, dtypes: Collection[str]) -> Damaged:
    """Files with any value in one field, which may or may not still be valid."""
    image = draw(valid(dtypes, min_tensors=1))
    numbers = [field for field, span in image.fields.items() if len(span) in (4, 8)]
    return draw(patched(image, numbers, lambda _: ANY_NUMBER))


def _fields(image: Image, start: str, end: str | tuple[str, ...]) -> list[str]:
    return [field for field in image.fields if field.startswith(start) and field.endswith(end)]
