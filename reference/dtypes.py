"""The one table of dtypes: 22 from safetensors and 36 from ggml, 49 in all."""

from tensorproof.reference.records import (
    E8M0,
    F16,
    F32,
    I8,
    I16,
    U8,
    U16,
    U16_QUARTER,
    U32,
    UE4M3,
    DType,
    FieldSpec,
    FloatFormat,
    lay_out,
)


def _float(name: str, array: str, floats: FloatFormat, ggml_id: int | None = None) -> DType:
    bits = floats.signed + floats.exponent_bits + floats.fraction_bits
    return DType(name, "float", bits, array=array, ggml_id=ggml_id, floats=floats)


def _block(name: str, ggml_id: int, elements: int, *specs: FieldSpec) -> DType:
    layout = lay_out(specs)
    return DType(name, "block", 8 * layout[-1].end, elements, ggml_id=ggml_id, layout=layout)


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

_SCALE = ("scale", F16)
_K_HEAD = (_SCALE, ("min_scale", F16), ("group_scales", U8, 12))
_BLOCKS = (
    _block("Q4_0", 2, 32, _SCALE, ("nibbles", U8, 16)),
    _block("Q4_1", 3, 32, _SCALE, ("minimum", F16), ("nibbles", U8, 16)),
    _block("Q5_0", 6, 32, _SCALE, ("fifth_bits", U32), ("nibbles", U8, 16)),
    _block("Q5_1", 7, 32, _SCALE, ("minimum", F16), ("fifth_bits", U32), ("nibbles", U8, 16)),
    _block("Q8_0", 8, 32, _SCALE, ("codes", I8, 32)),
    _block("Q8_1", 9, 32, _SCALE, ("cached_sum", F16), ("codes", I8, 32)),
    _block("Q2_K", 10, 256, ("group_scales", U8, 16), ("codes", U8, 64), _SCALE, ("min_scale", F16)),
    _block("Q3_K", 11, 256, ("third_bits", U8, 32), ("low_bits", U8, 64), ("group_scales", U8, 12), _SCALE),
    _block("Q4_K", 12, 256, *_K_HEAD, ("nibbles", U8, 128)),
    _block("Q5_K", 13, 256, *_K_HEAD, ("fifth_bits", U8, 32), ("nibbles", U8, 128)),
    _block("Q6_K", 14, 256, ("nibbles", U8, 128), ("top_bits", U8, 64), ("group_scales", I8, 16), _SCALE),
    _block("Q8_K", 15, 256, ("scale", F32), ("codes", I8, 256), ("cached_sums", I16, 16)),
    _block("IQ2_XXS", 16, 256, _SCALE, ("rows_and_signs", U32, 16)),
    _block("IQ2_XS", 17, 256, _SCALE, ("rows_and_signs", U16, 32), ("group_scales", U8, 8)),
    _block("IQ3_XXS", 18, 256, _SCALE, ("rows", U8, 64), ("signs_and_scales", U32, 8)),
    _block("IQ1_S", 19, 256, _SCALE, ("rows", U8, 32), ("tops_and_scales", U16, 8)),
    _block("IQ4_NL", 20, 32, _SCALE, ("nibbles", U8, 16)),
    _block(
        "IQ3_S",
        21,
        256,
        _SCALE,
        ("rows", U8, 64),
        ("row_tops", U8, 8),
        ("signs", U8, 32),
        ("group_scales", U8, 4),
    ),
    _block(
        "IQ2_S",
        22,
        256,
        _SCALE,
        ("rows", U8, 32),
        ("signs", U8, 32),
        ("row_tops", U8, 8),
        ("group_scales", U8, 8),
    ),
    _block("IQ4_XS", 23, 256, _SCALE, ("scale_tops", U16), ("group_scales", U8, 4), ("nibbles", U8, 128)),
    _block("IQ1_M", 29, 256, ("rows", U8, 32), ("tops_and_shifts", U8, 16), ("scales", U16_QUARTER, 4)),
    _block("TQ1_0", 34, 256, ("five_trits", U8, 48), ("four_trits", U8, 4), _SCALE),
    _block("TQ2_0", 35, 256, ("codes", U8, 64), _SCALE),
    _block("MXFP4", 39, 32, ("exponent", E8M0), ("nibbles", U8, 16)),
    _block("NVFP4", 40, 64, ("scales", UE4M3, 4), ("nibbles", U8, 32)),
    _block("Q1_0", 41, 128, _SCALE, ("signs", U8, 16)),
    _block("Q2_0", 42, 64, _SCALE, ("codes", U8, 16)),
)

DTYPES = {dtype.name: dtype for dtype in (*_PLAIN, *_BLOCKS)}
SAFETENSORS_DTYPES = {dtype.name: dtype for dtype in _PLAIN}
GGML_DTYPES = {dtype.ggml_id: dtype for dtype in DTYPES.values() if dtype.ggml_id is not None}
