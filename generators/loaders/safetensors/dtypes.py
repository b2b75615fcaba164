"""Dtypes and the values that they store."""

from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, LIBRARY, SafetensorsFile, file_of, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, either
from tensorproof.generators.contents import edge_codes, stream, tensor, tensor_of_codes
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import SAFETENSORS_DTYPES
from tensorproof.reference.tensors import Tensor


def _ordinary(dtype: DType) -> bytes:
    return file_of(("a", dtype.name, (2, 4))).build()


def _edges(dtype: DType) -> bytes:
    return SafetensorsFile({"a": tensor_of_codes(dtype.name, edge_codes(dtype))}).build()


for _dtype in SAFETENSORS_DTYPES.values():
    _verdict = Verdict.ACCEPT if _dtype.name == "F32" else Verdict.OPTIONAL
    _summary = f"A [2, 4] tensor of {_dtype.name}, {_dtype.bits} bits an element."
    add(f"st.dtype.{_dtype.slug}", _verdict, LIBRARY, _summary, partial(_ordinary, _dtype))

for _dtype in SAFETENSORS_DTYPES.values():
    if _dtype.kind in ("float", "int", "uint"):
        _rule, _usual = ("special", "F32") if _dtype.floats else ("int-extremes", "I64")
        _id = f"st.value.{_rule}" + ("" if _dtype.name == _usual else f"/{_dtype.slug}")
        _wide = (
            "Zeros, subnormals, infinities and NaNs with payloads" if _dtype.floats else "The extreme values"
        )
        _summary = f"{'All codes' if _dtype.bits <= 16 else _wide} of {_dtype.name}; every bit must survive."
        add(
            _id,
            Verdict.ACCEPT if _dtype.name == "F32" else Verdict.OPTIONAL,
            FORMAT,
            _summary,
            partial(_edges, _dtype),
        )


@accepts("st.value.special/c64", FORMAT, optional=True)
def special_complex() -> bytes:
    """Both parts of C64 elements take the special values of F32."""
    parts = tensor_of_codes("F32", edge_codes(SAFETENSORS_DTYPES["F32"]))
    return SafetensorsFile({"a": Tensor("C64", (parts.shape[0] // 2,), parts.data)}).build()


@either("st.value.bool-other", "the format gives them no meaning", twin="st.dtype.bool")
def bool_other() -> bytes:
    """A BOOL tensor holds the bytes 2 and 255."""
    return SafetensorsFile({"a": tensor_of_codes("BOOL", [0, 1, 2, 255])}).build().unsettled("a")


@either("st.dtype.as-object", "the format shows a string; the official library also takes this")
def as_object() -> bytes:
    """The dtype is an object whose one key is F32."""
    return two_tensors().with_field("a", "dtype", '{"F32":null}').build()


@either(
    "st.dtype.f4-odd-row", "the official library takes the header; torch cannot hold it", twin="st.dtype.f4"
)
def f4_odd_row() -> bytes:
    """F4 of shape [2, 3] fills three bytes, but its rows end inside a byte."""
    return SafetensorsFile({"a": tensor("F4", (2, 3), "a")}).build()


def _dtype_text(text: str) -> bytes:
    return two_tensors().with_field("a", "dtype", text).build()


add("st.dtype.unknown", Verdict.REJECT, LIBRARY, "The dtype is F33.", partial(_dtype_text, '"F33"'))
add("st.dtype.unknown/suffix", Verdict.REJECT, LIBRARY, "The dtype is F320.", partial(_dtype_text, '"F320"'))
add("st.dtype.lowercase", Verdict.STRICT, LIBRARY, "The dtype is f32.", partial(_dtype_text, '"f32"'))
add("st.dtype.number", Verdict.REJECT, FORMAT, "The dtype is the number 0.", partial(_dtype_text, "0"))


def _stored_as(dtype: str, shape: tuple[int, ...], size: int) -> bytes:
    return SafetensorsFile({"a": Tensor(dtype, shape, stream(dtype, size).tobytes())}).build()


for _name, _verdict, _twin, _stored, _summary in (
    ("alias", Verdict.STRICT, "f8-e4m3", ("F8_E4M3FN", (2, 4), 8), "The dtype is a framework's F8_E4M3FN."),
    ("f4-odd-count", Verdict.STRICT, "f4", ("F4", (3,), 2), "Three F4 elements are stored in two bytes."),
    ("f4-scalar", Verdict.STRICT, "f4", ("F4", (), 1), "An F4 scalar is stored in one byte."),
    ("f4-shape-in-bytes", Verdict.REJECT, "f4", ("F4", (4,), 4), "An F4 shape counts bytes, not elements."),
    (
        "f6-partial",
        Verdict.STRICT,
        "f6-e2m3",
        ("F6_E2M3", (2,), 2),
        "Two F6 elements are stored in two bytes.",
    ),
):
    add(
        f"st.dtype.{_name}",
        _verdict,
        LIBRARY,
        _summary,
        partial(_stored_as, *_stored),
        twin=f"st.dtype.{_twin}",
    )
