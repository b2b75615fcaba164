"""The `decode.*` and `quantize.*` cases of each dtype."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tensorproof.generators.cases import Verdict, register
from tensorproof.generators.decode import arrays, blocks, values
from tensorproof.generators.decode.samples import DecodeCase, DTypeCase, QuantizeCase, Rows
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS

_GGML = "ggml's portable C decoders, whose result is the exact value rounded once to float32"
_FORMULA = "the dtype's definition (IEEE 754, the OCP formats, two's complement)"
_ROUNDING = "rounding to nearest, ties to even (IEEE 754, the OCP formats)"
_VALIDATOR = "ggml's data validator, which refuses scales that are not finite"
_QUANTIZERS = "rounding to nearest under the stored scales, and the error of ggml's quantizers"
_DISPUTED = "ggml's back ends and the OCP formats read these scales differently"
_OPTIONAL_LAYOUT = "an implementation may refuse such arrays, but not misread them"
_OUTLASTS = "a result stays as it is while other values are stored."
_IN_MEMORY = ("dequantize", "dequantize_into")


def _add(
    kind: type[DTypeCase],
    dtype: DType,
    variant: str,
    make: Callable[[DType], Iterable[Rows]],
    summary: str,
    authority: str,
    verdict: Verdict = Verdict.OPTIONAL,
    **details: Any,
) -> None:
    rule = f"{'decode' if kind is DecodeCase else 'quantize'}.{dtype.slug}"
    case_id, twin = (f"{rule}/{variant}", rule) if variant else (rule, None)
    summary = f"{dtype.name}: {summary}"
    register(
        kind(
            id=case_id,
            verdict=verdict,
            authority=authority,
            summary=summary,
            twin=twin,
            dtype=dtype,
            make=make,
            **details,
        )
    )


def _add_decoding(dtype: DType) -> None:
    authority = _GGML if dtype.is_block else _FORMULA
    exact = [("", arrays.basic, "a few rows of ordinary contents.")]
    if dtype.is_block:
        exact += [
            ("random", blocks.random_blocks, "random bytes, with any scales in the agreed domain."),
            ("scales", blocks.every_scale, "every finite scale, negative and subnormal ones included."),
            ("bits", blocks.every_bit, "each bit flipped in blocks whose factors are not zero."),
            (
                "codes",
                blocks.every_byte,
                "every byte value in every field, even those that no quantizer writes.",
            ),
        ]
    else:
        exact += [
            ("random", arrays.plain_random, "random bytes."),
            ("codes", arrays.plain_codes, "every code." if dtype.bits <= 16 else "the extreme codes."),
        ]
    if any(field.name.startswith("rows") for field in dtype.layout):
        exact.append(("codebook", blocks.every_row, "every codebook row."))
    exact.append(("shapes", arrays.shapes, "row counts and lengths on both sides of each power of two."))
    for variant, make, summary in exact:
        _add(DecodeCase, dtype, variant, make, summary, authority)
    for variant, make, summary in (
        ("empty", arrays.empty, "no rows, and rows of no elements."),
        ("strided", arrays.strided, "input and output that are not dense."),
        ("unaligned", arrays.unaligned, "input and output at odd addresses."),
    ):
        details: dict[str, Any] = {"only": _IN_MEMORY, "needs_shared_memory": variant != "empty"}
        _add(DecodeCase, dtype, variant, make, summary, _OPTIONAL_LAYOUT, Verdict.EITHER, **details)
    summary = "a result stays as it is while other bytes are decoded."
    _add(
        DecodeCase,
        dtype,
        "twice",
        arrays.twice,
        summary,
        authority,
        only=("dequantize",),
        needs_shared_memory=True,
    )
    if dtype.is_block:
        summary = "scales outside the agreed domain, where a difference is advisory."
        _add(DecodeCase, dtype, "disputed-scales", blocks.disputed_scales, summary, _DISPUTED, Verdict.EITHER)


def _add_small_float_encoding(dtype: DType) -> None:
    assert dtype.floats
    add = partial(_add, QuantizeCase, dtype, demand="nearest")
    add("", values.representable, "ordinary values of the format.", _FORMULA)
    add("twice", values.twice, _OUTLASTS, _FORMULA, needs_shared_memory=True)
    add("values", values.every_value, "every finite value.", _FORMULA)
    if dtype.floats.specials != "none":
        add("nan", values.nans, "NaN stays NaN, or is refused.", _FORMULA, Verdict.EITHER)
    summary = "every tie, its neighbours, and values in between."
    if dtype.floats.signed:
        add("rounding", values.rounding, summary, _ROUNDING)
        summary = "values out of range, which follow the declared overflow rule."
        add("overflow", values.overflow, summary, "the declaration", Verdict.EITHER, demand="overflow")
    else:
        authority = "sound encoders round it up, down or to nearest"
        add("rounding", values.rounding, summary, authority, Verdict.EITHER, demand="near")


def _add_block_encoding(dtype: DType) -> None:
    add = partial(_add, QuantizeCase, dtype, authority=_VALIDATOR, demand="finite")
    lawful = partial(add, authority=_QUANTIZERS)
    lawful("", values.weights, "gaussian weights get nearest codes, and a sound error.", demand="error")
    add(
        "zeros", values.zero_blocks, "zero and constant blocks keep finite scales, and zero blocks stay zero."
    )
    add("tiny", values.tiny_blocks, "tiny blocks keep finite scales.")
    lawful("outliers", values.outliers, "weights of up to 64 deviations among the others.", demand="outliers")
    lawful("magnitudes", values.magnitudes, "small and large weights have the same error.", demand="error")
    lawful("signs", values.signs, "blocks of one sign, far from zero or constant, are not lost.")
    lawful("shapes", values.shapes, "from one block to over a thousand, each of another size.")
    lawful("twice", values.twice, _OUTLASTS, needs_shared_memory=True)


for _dtype in DTYPES.values():
    _add_decoding(_dtype)
    if _dtype.is_block:
        _add_block_encoding(_dtype)
    elif _dtype in SMALL_FLOATS:
        _add_small_float_encoding(_dtype)
