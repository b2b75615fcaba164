"""The one table of dtypes: 22 from safetensors and 36 from ggml, 49 in all."""

from typing import Any

from tensorproof.reference.dtypes.blocks import four_bit, k_quants, simple, ternary, vector  # noqa: F401
from tensorproof.reference.dtypes.blocks.define import BLOCK_DTYPES
from tensorproof.reference.dtypes.records import DType, FloatFormat
from tensorproof.reference.text import brief, suggestion


def _float(name: str, array: str, floats: FloatFormat, ggml_id: int | None = None) -> DType:
    bits = floats.signed + floats.exponent_bits + floats.fraction_bits
    return DType(name, "float", bits, array=array, ggml_id=ggml_id, floats=floats)


_PLAIN = (
    DType("BOOL", "bool", 8, array="bool"),
    DType("U8", "uint", 8, array="uint8"),
    DType("I8", "int", 8, array="int8", ggml_id=24),
    DType("U16", "uint", 16, array="uint16"),
    DType("I16", "int", 16, array="int16", ggml_id=25),
    DType("U32", "uint", 32, array="uint32"),
    DType("I32", "int", 32, array="int32", ggml_id=26),
    DType("U64", "uint", 64, array="uint64"),
    DType("I64", "int", 64, array="int64", ggml_id=27),
    DType("C64", "complex", 64, array="complex64"),
    _float("F64", "float64", FloatFormat(11, 52, 1023, "ieee"), ggml_id=28),
    _float("F32", "float32", FloatFormat(8, 23, 127, "ieee"), ggml_id=0),
    _float("F16", "float16", FloatFormat(5, 10, 15, "ieee"), ggml_id=1),
    _float("BF16", "bfloat16", FloatFormat(8, 7, 127, "ieee"), ggml_id=30),
    _float("F8_E5M2", "float8_e5m2", FloatFormat(5, 2, 15, "ieee")),
    _float("F8_E4M3", "float8_e4m3fn", FloatFormat(4, 3, 7, "fn"), ggml_id=43),
    _float("F8_E5M2FNUZ", "float8_e5m2fnuz", FloatFormat(5, 2, 16, "fnuz")),
    _float("F8_E4M3FNUZ", "float8_e4m3fnuz", FloatFormat(4, 3, 8, "fnuz")),
    _float("F8_E8M0", "float8_e8m0fnu", FloatFormat(8, 0, 127, "fn", signed=False)),
    _float("F6_E3M2", "float6_e3m2fn", FloatFormat(3, 2, 3, "none")),
    _float("F6_E2M3", "float6_e2m3fn", FloatFormat(2, 3, 1, "none")),
    _float("F4", "float4_e2m1fn", FloatFormat(2, 1, 1, "none")),
)

DTYPES = {dtype.name: dtype for dtype in (*_PLAIN, *sorted(BLOCK_DTYPES, key=lambda it: it.ggml_id or 0))}
SAFETENSORS_DTYPES = {dtype.name: dtype for dtype in _PLAIN}
GGML_DTYPES = {dtype.ggml_id: dtype for dtype in DTYPES.values() if dtype.ggml_id is not None}
BY_ARRAY_NAME = {dtype.array: dtype.name for dtype in _PLAIN}
SMALL_FLOATS = tuple(dtype for dtype in _PLAIN if dtype.floats and dtype.bits <= 16)


def canonical_name(name: Any) -> Any:
    """The table's spelling of a dtype's name in any letter case. Anything else comes back as it is.

    This is for what users type. A name in a file, or in a subject's result, must be exact.
    """
    # Some letters outside ASCII have capitals inside it.
    if isinstance(name, str) and name.isascii() and (dtype := DTYPES.get(name.upper())):
        return dtype.name
    return name


def find_dtype(name: object) -> DType:
    """The dtype that a user names, in any letter case."""
    if isinstance(name, str) and (dtype := DTYPES.get(name) or DTYPES.get(canonical_name(name))):
        return dtype
    raise ValueError(f"unknown dtype {brief(name)}.{suggestion(str(name), DTYPES)}")
