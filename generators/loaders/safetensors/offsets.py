"""Data offsets."""

from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, SafetensorsFile, file_of, named, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, rejects
from tensorproof.generators.contents import tensor

_SILENT = "the format is silent; the official library refuses"


@accepts("st.offsets.key-order", FORMAT)
def key_order() -> bytes:
    """The header lists the tensors in the reverse of their order in the data."""
    return two_tensors().reversed().build()


@accepts("st.offsets.name-order", FORMAT)
def name_order() -> bytes:
    """The order in the data is not that of the sorted names."""
    return named("m", "z", "a").build()


@accepts("st.offsets.unaligned", FORMAT)
def unaligned() -> bytes:
    """Three bytes of U8 come first, so the F32 and I64 tensors after them lie at odd offsets."""
    return file_of(("a", "U8", (3,)), ("b", "F32", (2, 3)), ("c", "I64", (2,))).build()


@accepts("st.offsets.many", FORMAT)
def many() -> bytes:
    """There are 300 tensors of one element."""
    return file_of(*((f"t{index}", "F32", (1,)) for index in range(300))).build()


def _placed(first: int, second: int, size: int) -> bytes:
    """The basic tensors of 24 and 16 bytes at these offsets, in `size` bytes of data."""
    file = two_tensors().with_offsets("a", first, first + 24).with_offsets("b", second, second + 16)
    return file.with_data(tensor("F32", (size // 4,), "data").data).build()


for _name, _places, _summary in (
    ("gap-first", (8, 32, 48), "The first range starts at 8."),
    ("gap", (0, 32, 48), "Eight unclaimed bytes lie between two tensors."),
    ("overlap", (0, 16, 32), "Two ranges share 8 bytes."),
    ("contained", (0, 4, 24), "One range lies inside another."),
    ("overlap-and-gap", (0, 16, 40), "An overlap and a hole are of equal size, so the sizes add up."),
):
    add(f"st.offsets.{_name}", Verdict.STRICT, FORMAT, _summary, partial(_placed, *_places))

for _name, _places, _summary in (
    ("past-end", (0, 4096, 40), "A range lies wholly beyond the file."),
    ("high-bits", (0, 2**32 + 24, 40), "A range is right only in its low 32 bits."),
    ("wrap", (2**64 - 32, 24, 40), "A range just under 2^64 wraps when the data's start is added."),
):
    add(f"st.offsets.{_name}", Verdict.REJECT, FORMAT, _summary, partial(_placed, *_places), needs_data=True)


@rejects("st.offsets.alias", FORMAT, strict=True)
def alias() -> bytes:
    """Two names share one range, as tied weights would."""
    file = two_tensors()
    return file.with_member("c", file.entry("a")).build()


@rejects("st.offsets.no-tensors-with-data", FORMAT, strict=True, twin="st.json.no-tensors")
def no_tensors_with_data() -> bytes:
    """Data follows a header that has no tensors."""
    return SafetensorsFile({}).with_data(two_tensors().data).build()


def _empty_at(offset: int) -> bytes:
    file = SafetensorsFile({**two_tensors().tensors, "c": tensor("F32", (0,), "c")})
    return file.with_offsets("c", offset, offset).build()


for _name, _offset, _where in (("inside", 8, "inside another tensor"), ("past-end", 64, "beyond the data")):
    _summary = f"An empty tensor's offsets lie {_where}."
    _make = partial(_empty_at, _offset)
    add(f"st.offsets.empty-{_name}", Verdict.EITHER, _SILENT, _summary, _make, twin="st.shape.empty-shared")


def _offsets_text(text: str) -> bytes:
    return two_tensors().with_field("a", "data_offsets", text).build()


for _name, _verdict, _text, _summary in (
    ("reversed", Verdict.REJECT, "[24,0]", "A range ends before it begins."),
    ("negative", Verdict.REJECT, "[-24,0]", "A range begins at -24."),
    ("one-item", Verdict.REJECT, "[0]", "There is one offset only."),
    ("three-items", Verdict.STRICT, "[0,24,24]", "There are three offsets."),
    ("strings", Verdict.STRICT, '["0","24"]', "The offsets are strings."),
):
    add(f"st.offsets.{_name}", _verdict, FORMAT, _summary, partial(_offsets_text, _text))


@rejects("st.offsets.absolute", FORMAT, needs_data=True)
def absolute() -> bytes:
    """The offsets count from the start of the file."""
    file = two_tensors().with_offsets("a", 256, 280).with_offsets("b", 280, 296)
    return file.build(lambda text: text.ljust(256 - 8))
