"""Why the values of a dtype without blocks are wrong. A cause must predict every element."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorproof.conformance.compare.causes import shared_causes as shared
from tensorproof.conformance.compare.causes import undeclared
from tensorproof.conformance.compare.causes.blanks import all_blank, lost_tail
from tensorproof.conformance.compare.causes.shared_causes import sole, worded
from tensorproof.conformance.compare.tolerances import plain_choices, same_values
from tensorproof.conformance.core.results import Cause
from tensorproof.reference.declares import HALVES, Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.dtypes.plain import rounded, value_table
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

Readings = Iterator[tuple[Cause, Array]]


def plain_cause(
    dtype: DType, data: Array, got: Array, wrong: Array, *, outputs: Sequence[str], compute: str, suspect: str
) -> Cause | None:
    """`outputs` are the types to which the values may be rounded, and `compute` is one of them.

    `suspect` is the id of a cause that another input has shown. It settles an input that fits several.
    """
    exact = dequantize(dtype.name, data)
    with np.errstate(all="ignore"):
        halves = list(_undeclared_halves(dtype, exact, got, outputs, compute))
        faults = [
            cause
            for cause, values in (*_misreadings(dtype, data), *_alterations(dtype, exact))
            if _matches(dtype, values.reshape(got.shape), got, outputs)
        ]
        pattern = all_blank(got) or _non_finite_codes(exact, wrong) or lost_tail(got, wrong)
    for cause in (*halves, *faults, pattern):
        if cause and cause.id == suspect:
            return cause
    if not halves:
        return sole(faults) if faults else pattern
    # The declarations hold in any case, so they are worth giving where the type is in doubt.
    if sole([*halves, *faults]) is None:
        return worded(halves[0], f"{halves[0].text}, though another narrowing would give the same here")
    return halves[0]


def _matches(dtype: DType, values: Array, got: Array, outputs: Sequence[str]) -> bool:
    """Whether `got` would be judged right if `values` were the exact ones."""
    if values.dtype.kind == "c" or dtype.kind == "complex":
        return values.dtype.kind == got.dtype.kind and bool(same_values(values, got).all())
    return any(same_values(choice, got).all() for choice in plain_choices(values, outputs))


def _undeclared_halves(
    dtype: DType, exact: Array, got: Array, outputs: Sequence[str], compute: str
) -> Iterator[Cause]:
    if dtype.kind == "complex":
        return
    others = list(outputs)
    if compute in others:
        others.remove(compute)
    declared = Declares(outputs=others or ["F32"], compute=compute)

    def is_right(declares: Declares) -> bool:
        types = [name for name in (*declares.outputs, str(declares.compute)) if name != "F32"]
        return _matches(dtype, exact, got, types)

    # A wide value that goes through float32 first is rounded twice, which no declaration covers.
    sources = (exact, rounded(exact, "F32"))
    for half in HALVES:
        if any(_matches(dtype, rounded(source, half), got, outputs) for source in sources):
            declarations = undeclared.sufficient(declared, is_right)
            yield replace(undeclared.rounded_result(half), declarations=declarations)


def _misreadings(dtype: DType, data: Array) -> Readings:
    for sibling in DTYPES.values():
        if sibling.bits == dtype.bits and sibling is not dtype and sibling.kind in ("float", "int", "uint"):
            yield taken_as(dtype, sibling), dequantize(sibling.name, data)
    if dtype.floats and dtype.floats.specials == "fn" and dtype.floats.signed:
        cause = Cause("top-binade-not-finite", "the top binade was read as infinity and NaN")
        yield cause, value_table(replace(dtype.floats, specials="ieee"))[data]
    if dtype.name == "F8_E8M0":
        shifted = (data.astype(np.uint32) << 23).view(np.float32)
        yield shared.E8M0_SHIFTED, shifted
        yield shared.E8M0_SHIFTED, np.where(np.isinf(shifted), np.nan, shifted)
    if dtype.bits == 4:
        cause = worded(shared.NIBBLES_EXCHANGED, "nibble order: the low nibble is the earlier element")
        yield cause, dequantize(dtype.name, data >> 4 | data << 4)
    if dtype.bits > 8:
        cause = worded(shared.BYTE_ORDER, "the bytes were read as big-endian")
        yield cause, dequantize(dtype.name, swap_bytes(dtype, data.tobytes()))


def taken_as(dtype: DType, sibling: DType) -> Cause:
    """The cause for mistaking one dtype for another of its width."""
    cause = shared.read_as(sibling.name)
    if sibling.name == f"{dtype.name}FNUZ":
        return worded(shared.FN_AS_FNUZ, f"{cause.text}: {shared.FN_AS_FNUZ.text}")
    if dtype.name == f"{sibling.name}FNUZ":
        return worded(shared.FNUZ_AS_FN, f"{cause.text}: {shared.FNUZ_AS_FN.text}")
    signs = {("int", "uint"): shared.READ_AS_UNSIGNED, ("uint", "int"): shared.READ_AS_SIGNED}
    return worded(signs.get((dtype.kind, sibling.kind), cause), cause.text)


def _alterations(dtype: DType, exact: Array) -> Readings:
    """Faults in what is done with the right values."""
    if dtype.kind == "complex":
        return
    if dtype.bits >= 32:
        yield shared.narrowed_to("F32"), rounded(exact, "F32")
        yield shared.narrowed_to("F64"), exact.astype(np.float64)
    if not dtype.floats or not dtype.floats.signed:
        return
    yield shared.ZERO_SIGN_LOST, exact + 0
    for half in HALVES if dtype.bits >= 16 else ():
        yield shared.TRUNCATED, undeclared.truncated(rounded(exact, "F32"), half)
    for limit in flush_limits(dtype):
        for zero in (np.copysign(0, exact), 0):
            yield shared.SUBNORMALS_FLUSHED, np.where(np.abs(exact) < limit, zero, exact)
    yield shared.LEADING_ONE, with_leading_one(exact, smallest_normal(dtype))


def smallest_normal(dtype: DType) -> float:
    assert dtype.floats
    return 2.0 ** (1 - dtype.floats.bias)


def flush_limits(dtype: DType) -> list[float]:
    """Code that takes fnuz through a format whose bias is one less also loses the lowest normal binade."""
    normal = smallest_normal(dtype)
    return [normal, 2 * normal] if dtype.name.endswith("FNUZ") else [normal]


def with_leading_one(values: Array, normal: float) -> Array:
    """The values if an exponent field of 0 were read like any other."""
    return np.where(np.abs(values) < normal, np.copysign((normal + np.abs(values)) / 2, values), values)


def _non_finite_codes(exact: Array, wrong: Array) -> Cause | None:
    """Every NaN is wrong, or every infinity, or both, and nothing else."""
    classes = (np.isnan(exact), np.isinf(exact), ~np.isfinite(exact))
    if not wrong.all() and any(np.array_equal(members, wrong) for members in classes):
        return shared.NON_FINITE_CODES
    return None
