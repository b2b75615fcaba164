"""Looking through tensor data for NaN and infinite values and scales, a piece at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tensorproof.inspection.disputes import WARNINGS
from tensorproof.inspection.problems import Problem
from tensorproof.inspection.survey import Survey
from tensorproof.reference.dtypes.blocks.scales import scale_codes
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.parts import Part
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, counted

_PIECE_BYTES = 2**20
_ODD_BOOL = "st.value.bool-other"
RULES = {
    "data.nan": "NaN value",
    "data.infinite": "infinite value",
    "data.nan-scale": "NaN scale",
    "data.infinite-scale": "infinite scale",
    _ODD_BOOL: "odd byte",
}
# MX checkpoints store their scales as U8. Each ending maps to that of the codes beside it.
_MX_SCALES = (
    ("_scales", "_blocks"),
    (".scales", ".blocks"),
    (".scales", ".weight"),
    (".weight_scale", ".weight_packed"),
    (".weight_scale", ".weight"),
)
_BITSANDBYTES_STATES = (".quant_state.bitsandbytes__nf4", ".quant_state.bitsandbytes__fp4")


@dataclass
class _Tally:
    """`first` counts bytes from the start of the tensor."""

    first: int
    count: int = 0


def scan_data(found: Survey, advance: Callable[[int], object]) -> None:
    """Add what the data shows to the survey. `advance` is told of each run of bytes done."""
    if found.model is None:
        return
    for part in found.model.parts:
        # Read, not mapped, so that a scan of any size keeps one piece in memory.
        with part.path.open("rb") as file:
            for name, tensor in part.reading.tensors.items():
                if len(tensor.data) and (dtype := _meaning(name, tensor, found.model.tensors)):
                    file.seek(part.reading.offsets[name])
                    for rule, tally in _scan_tensor(file, dtype, tensor).items():
                        problems = found.warnings if rule == _ODD_BOOL else found.errors
                        problems.append(_problem(part, name, dtype, rule, tally))
                advance(len(tensor.data))


def _meaning(name: str, tensor: Tensor, others: Mapping[str, Tensor]) -> DType | None:
    """The dtype to read a tensor as, or None if every bit pattern is in order."""
    dtype = DTYPES[tensor.dtype]
    if any(name + state in others for state in _BITSANDBYTES_STATES):
        # These are 4-bit codes, whatever dtype labels them.
        return None
    if dtype.name == "U8":
        is_scale = any(
            name.endswith(end) and name.removesuffix(end) + codes in others for end, codes in _MX_SCALES
        )
        return DTYPES["F8_E8M0"] if is_scale else None
    has_specials = dtype.floats.specials != "none" if dtype.floats else dtype.kind not in ("int", "uint")
    return dtype if has_specials else None


def _scan_tensor(file: BinaryIO, dtype: DType, tensor: Tensor) -> dict[str, _Tally]:
    size = dtype.bits // 8
    whole, step = len(tensor.data) // size * size, _PIECE_BYTES // size * size
    tallies: dict[str, _Tally] = {}
    for start in range(0, whole, step):
        data = file.read(min(step, whole - start))
        data = data if tensor.byteorder == "little" else swap_bytes(dtype, data)
        for rule, place, marks in _marks(dtype, np.frombuffer(data, np.uint8).reshape(-1, size)):
            if count := int(np.count_nonzero(marks)):
                first = start + int(marks.argmax()) * size + place
                tally = tallies.setdefault(rule, _Tally(first))
                tally.first, tally.count = min(tally.first, first), tally.count + count
    return tallies


def _marks(dtype: DType, units: Array) -> Iterator[tuple[str, int, Array]]:
    """For each rule: a place within an element or block, and which of them break the rule there."""
    if dtype.kind == "bool":
        yield _ODD_BOOL, 0, units[:, 0] > 1
    elif dtype.is_block:
        for scale in dtype.scales:
            for kind, marks in _specials(DTYPES[scale.dtype], scale_codes(units, scale)):
                yield f"data.{kind}-scale", scale.bits[0] // 8, marks
    else:
        number = DTYPES["F32"] if dtype.kind == "complex" else dtype
        for column, codes in enumerate(units.view(f"<u{number.bits // 8}").T):
            for kind, marks in _specials(number, codes):
                yield f"data.{kind}", column * number.bits // 8, marks


def _specials(dtype: DType, codes: Array) -> Iterator[tuple[str, Array]]:
    floats, word = dtype.floats, codes.dtype.type
    assert floats
    ones = 2 ** (floats.exponent_bits + floats.fraction_bits) - 1
    if floats.specials == "fnuz":
        yield "nan", codes == word(ones + 1)
        return
    magnitudes = codes & word(ones)
    infinity = word(ones + 1 - 2**floats.fraction_bits)
    if floats.specials == "fn":
        yield "nan", magnitudes == word(ones)
    elif magnitudes.max() >= infinity:
        yield "nan", magnitudes > infinity
        yield "infinite", magnitudes == infinity


def _problem(part: Part, name: str, dtype: DType, rule: str, tally: _Tally) -> Problem:
    place = f"{'block' if dtype.is_block else 'element'} {tally.first // (dtype.bits // 8):,}"
    message = f"{brief(name)} has {counted(tally.count, RULES[rule])}, the first in {place}"
    if rule in WARNINGS:
        message += f"; {WARNINGS[rule]}"
    return Problem(part.path, rule, part.reading.offsets[name] + tally.first, message)
