"""Hypothesis strategies for valid files, and for files with one damaged field."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from hypothesis import strategies as st

from tensorproof.generators.builders.image import Image
from tensorproof.generators.contents import tensor
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor

# Numbers at which signed, unsigned, 32-bit and 64-bit arithmetic go wrong.
BOUNDARIES = st.sampled_from(
    [2**power + step for power in (0, 7, 8, 16, 31, 32, 40, 62, 63) for step in (-1, 0)]
)
ANY_NUMBER = BOUNDARIES | st.integers(-64, 64)
# Added to a count, length or offset, each reaches far past any generated file.
FAR = st.sampled_from([2**24, 2**31, 2**32, 2**33, 2**48, 2**62, 2**63])


@dataclass(frozen=True)
class Damaged:
    """A damaged file, what was done to it, and the valid file that it was made from."""

    data: bytes
    label: str
    twin: Image
    needs_data: bool = False


def text(max_size: int, nul: bool) -> st.SearchStrategy[str]:
    """Short text that favours the characters at which parsers stumble."""
    awkward = st.sampled_from('ab._0 /"\\{}:,\n\t\x7f\u00e9\u2028\ufeff\U0001f9ee' + "\0" * nul)
    # `st.text` would merge the alphabets, and so lose the preference.
    others = (st.integers(1, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
    return st.lists(awkward | others, max_size=max_size).map("".join)


@st.composite
def tensors(
    draw: st.DrawFn,
    dtypes: Collection[str],
    names: st.SearchStrategy[str],
    shapes: st.SearchStrategy[list[int]],
    min_size: int,
) -> dict[str, Tensor]:
    """Up to five tensors. The last extent counts whole blocks, or whole bytes of a narrow type."""
    made = {}
    choices = sorted(dtypes, key=lambda name: (name != "F32", name))
    for index, name in enumerate(draw(st.lists(names, min_size=min_size, max_size=5, unique=True))):
        dtype, shape = DTYPES[draw(st.sampled_from(choices))], draw(shapes)
        unit = 4 if dtype.bits < 8 else dtype.elements
        if unit > 1:
            shape = [*shape[:-1], unit * (shape[-1] if shape else 1)]
        name = f"t{index}.weight" if dtype.is_block else name
        made[name] = tensor(dtype.name, shape, name)
    return made


@st.composite
def cut(draw: st.DrawFn, image: Image) -> Damaged:
    """The file cut anywhere before the end of its last tensor."""
    size = draw(st.integers(0, image.fields["data"].stop - 1))
    label, data = next(image.cuts(size, size + 1))
    return Damaged(data, label, image, needs_data=size >= image.fields["padding"].start)


@st.composite
def patched(
    draw: st.DrawFn,
    image: Image,
    fields: list[str],
    numbers: Callable[[int], st.SearchStrategy[int]],
    needs_data: bool = False,
) -> Damaged:
    """One of these binary fields overwritten with a number drawn from its old value."""
    field = draw(st.sampled_from(fields))
    number = draw(numbers(image.number(field)))
    return Damaged(image.patch(field, number), f"{field} set to {number}", image, needs_data)


def far_beyond(old: int) -> st.SearchStrategy[int]:
    return FAR.map(old.__add__)
