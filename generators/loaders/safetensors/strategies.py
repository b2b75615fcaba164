"""Generated safetensors files."""

from collections.abc import Collection

from hypothesis import strategies as st

from tensorproof.generators.builders.image import Image
from tensorproof.generators.builders.safetensors import METADATA, SafetensorsFile, to_json
from tensorproof.generators.loaders import strategies as common
from tensorproof.generators.loaders.strategies import ANY_NUMBER, FAR, Damaged

_TEXT = common.text(12, nul=True)
_NAMES = _TEXT.filter(lambda name: name != METADATA)
_ODD_JSON = st.sampled_from(["null", "true", "1.5", "1e400", '""', '"F32"', "[]", "[[]]", "{}", "-1"])


@st.composite
def _files(draw: st.DrawFn, dtypes: Collection[str], needs_bytes: bool) -> SafetensorsFile:
    shapes = st.lists(st.sampled_from([1, 2, 3, 5, 8] + [0] * (not needs_bytes)), max_size=4)
    tensors = draw(common.tensors(dtypes, _NAMES, shapes, min_size=needs_bytes))
    file = SafetensorsFile(tensors, draw(st.none() | st.dictionaries(_TEXT, _TEXT, max_size=3)))
    file.members = list(draw(st.permutations(file.members)))
    return file


@st.composite
def valid(draw: st.DrawFn, dtypes: Collection[str]) -> Image:
    """Files that every loader with these dtypes must read exactly."""
    file = draw(_files(dtypes, needs_bytes=False))
    return file.build(
        padding=draw(st.none() | st.integers(0, 15).map(b" ".__mul__)), escape=draw(st.booleans())
    )


@st.composite
def damaged(draw: st.DrawFn, dtypes: Collection[str]) -> Damaged:
    """Files that every loader must refuse."""
    file = draw(_files(dtypes, needs_bytes=True))
    image = file.build()
    length = common.patched(image, ["length"], common.far_beyond)
    return draw(common.cut(image) | length | _bad_entry(file, image))


@st.composite
def mutated(draw: st.DrawFn, dtypes: Collection[str]) -> Damaged:
    """Files with any value in one field, which may or may not still be valid."""
    file = draw(_files(dtypes, needs_bytes=True))
    image = file.build()
    field = draw(st.sampled_from(["shape", "data_offsets", "dtype", "length"]))
    if field == "length":
        return draw(common.patched(image, [field], lambda _: ANY_NUMBER))
    text = draw(st.lists(ANY_NUMBER, max_size=3).map(to_json) | _ODD_JSON)
    return _with_field(file, image, draw(st.sampled_from(list(file.tensors))), field, text)


@st.composite
def _bad_entry(draw: st.DrawFn, file: SafetensorsFile, image: Image) -> Damaged:
    name = draw(st.sampled_from(list(file.tensors)))
    field = draw(st.sampled_from(["shape", "data_offsets", "dtype"]))
    if draw(st.integers(0, 4)) == 4:
        return _with_field(file, image, name, field, None)
    if field == "dtype":
        return _with_field(file, image, name, field, draw(st.sampled_from(['""', '"F31"', '"Q9"', "7"])))
    numbers = list(file.tensors[name].shape or [1]) if field == "shape" else file.offsets(name)
    # Steps of 4 keep narrow types on whole bytes, so the size is plainly wrong.
    numbers[draw(st.integers(0, len(numbers) - 1))] += draw(st.sampled_from([4, 8, -64]) | FAR)
    return _with_field(file, image, name, field, to_json(numbers))


def _with_field(file: SafetensorsFile, image: Image, name: str, field: str, text: str | None) -> Damaged:
    change = "removed" if text is None else f"set to {text}"
    return Damaged(file.with_field(name, field, text).build(), f"{field} of {name!r} {change}", image)
