"""Metadata values: numbers, strings and arrays."""

import struct
from functools import partial
from math import inf, nan
from typing import Any

from tensorproof.generators.builders import vocabulary
from tensorproof.generators.builders.gguf import BOTH, SPEC, Typed, odd_sizes, two_tensors, with_value
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects

_NESTING = "the specification allows nested arrays; ggml refuses them"
_EXTREMES: dict[str, list[Any]] = {
    "u8": [0, 255],
    "i8": [-128, 127],
    "u16": [0, 65535],
    "i16": [-32768, 32767],
    "u32": [0, 2**32 - 1],
    "i32": [-(2**31), 2**31 - 1],
    "f32": [-0.1, 1e-42],
    "bool": [False, True],
    "u64": [2**53 + 1, 2**64 - 1],
    "i64": [-(2**63), 2**63 - 1],
    "f64": [-0.1, 1e-310],
}


def _with_values(*values: Typed) -> bytes:
    return two_tensors().with_keys(*((f"test.value{index}", it) for index, it in enumerate(values))).build()


def _each(kind: str, values: list[Any]) -> bytes:
    return _with_values(*(Typed(kind, value) for value in values))


def _damaged(kind: str, value: Any, field: str, number: int) -> bytes:
    return with_value(kind, value).patch(f"value[1].{field}", number)


for _kind, _values in _EXTREMES.items():
    _summary = f"Values of type {_kind}: {_values[0]} and {_values[1]}."
    add(f"gguf.value.{_kind}", Verdict.ACCEPT, SPEC, _summary, partial(_each, _kind, _values))

for _name, _kind, _values, _summary in (
    ("value.nonfinite", "f32", [nan, inf, -inf, -0.0], "Values of type f32: NaN, both infinities and -0."),
    ("string.empty", "string", [""], "A string is empty."),
    (
        "string.utf8",
        "string",
        [" gr\u00f6\u00dfe \u91cd\U0001f9ee\n", "a\r\nb\t", "e\u0301\ufb01", "\ufffd", "\\n"],
        "Strings hold multi-byte characters, line ends and outer spaces.",
    ),
    (
        "string.bom",
        "string",
        ["\ufefftext", ["\ufeff", "\ufeff#"]],
        "Strings start with U+FEFF, which is content and occurs in vocabularies.",
    ),
    ("array.f64", "f64", [[0.1, -1e300, 1e-310]], "An array of f64."),
    (
        "array.strings",
        "string",
        [["a", "", "b c", "a", "\u91cd", ""]],
        "A string array has empty and repeated items.",
    ),
):
    add(f"gguf.{_name}", Verdict.ACCEPT, SPEC, _summary, partial(_each, _kind, _values))


@either("gguf.value.bool-2", "the specification calls it invalid; ggml reads true", twin="gguf.value.bool")
def bool_2() -> bytes:
    """A bool is the byte 2."""
    return with_value("bool", 2).unsettled("test.value")


@either("gguf.string.nul", "it is valid, but ggml gives only a C string", warns_only=True)
def string_nul() -> bytes:
    """A string holds a NUL; it has a length, so the rest should survive."""
    return with_value("string", "before\0after")


@accepts("gguf.string.large", SPEC)
def string_large() -> bytes:
    """A string has 3 MiB."""
    return with_value("string", "".join(f"{index:07x} " for index in range(3 * 2**17)))


@either("gguf.string.bad-utf8", "the specification demands UTF-8; ggml does not check")
def string_bad_utf8() -> bytes:
    """A string holds the byte 0xFF."""
    return with_value("string", "a\udcffb").unsettled("test.value")


@accepts("gguf.array.numbers", SPEC)
def array_numbers() -> bytes:
    """There is an array of each integer type, of f32 and of bool."""
    return _with_values(*(Typed(kind, [*it, it[0]]) for kind, it in _EXTREMES.items() if kind != "f64"))


@accepts("gguf.array.numbers/u32", SPEC)
def array_u32() -> bytes:
    """There is one array of u32."""
    return with_value("u32", [11, 22, 33])


@accepts("gguf.array.single", SPEC)
def array_single() -> bytes:
    """Arrays have one item, and stay arrays."""
    return _with_values(Typed("u32", [7]), Typed("f32", [0.5]), Typed("string", ["one"]))


@accepts("gguf.array.empty", BOTH)
def array_empty() -> bytes:
    """An array of u32 and an array of strings are empty."""
    return _with_values(Typed("u32", []), Typed("string", []))


@accepts("gguf.array.long", SPEC)
def array_long() -> bytes:
    """A string array has 20,000 items."""
    return with_value("string", [f"token{index}" for index in range(20_000)])


@accepts("gguf.array.long/numbers", SPEC)
def array_long_numbers() -> bytes:
    """An array of i32 has more items than 16 bits can count."""
    return with_value("i32", list(range(-3, 66_000)))


@accepts("gguf.array.long/vocabulary", SPEC, is_real_size=True)
def real_vocabulary() -> bytes:
    """262,656 tokens with their types, and as many merges, take over 16 MiB. Tensors follow."""
    return odd_sizes().with_keys(vocabulary.token_types(), *vocabulary.tokens_and_merges()).build()


@either("gguf.array.nested", _NESTING, twin="gguf.array.numbers/u32")
def nested() -> bytes:
    """An array holds arrays of unequal lengths."""
    return with_value("array", [Typed("i32", [1, 2, 3]), Typed("i32", [4])])


@either("gguf.array.nested-mixed", _NESTING, twin="gguf.array.strings")
def nested_mixed() -> bytes:
    """Inner arrays have different types, and one is empty."""
    return with_value("array", [Typed("u32", [1, 2]), Typed("string", ["x"]), Typed("f32", [])])


@either("gguf.array.nested-deep", _NESTING, twin="gguf.array.numbers/u32")
def nested_deep() -> bytes:
    """Arrays nest 50,000 deep."""
    image = with_value("u32", [7]).unsettled("test.value")
    start = image.fields["value[1].item type"].start
    # Each level adds 12 bytes, and 50,000 of them keep the data aligned.
    return image.derive(image[:start] + struct.pack("<IQ", 9, 1) * 50_000 + image[start:])


@rejects("gguf.array.bad-type-empty", BOTH, strict=True, twin="gguf.array.empty")
def bad_type_empty() -> bytes:
    """An empty array has the item type 13."""
    return _damaged("u32", [], "item type", 13)


for _name, _twin, _damage, _summary in (
    ("value.type-13", "value.u32", ("u32", 7, "type", 13), "A value has the type 13."),
    ("value.type-max", "value.u32", ("u32", 7, "type", 2**32 - 1), "A value has the type 2^32 - 1."),
    ("string.len-past-eof", "basic", ("string", "text", "length", 5000), "A string claims 5,000 bytes."),
    ("string.len-large", "basic", ("string", "text", "length", 2**30 - 1), "A string claims 2^30 - 1 bytes."),
    ("string.len-max", "basic", ("string", "text", "length", 2**64 - 1), "A string claims 2^64 - 1 bytes."),
    (
        "string.len-large/high-bits",
        "basic",
        ("string", "text", "length", 2**32 + 4),
        "A string's length is right only in its low 32 bits.",
    ),
    ("array.bad-type", "array.single", ("u32", [7], "item type", 13), "An array has the item type 13."),
    (
        "array.len-past-eof",
        "array.single",
        ("u32", [7], "count", 5000),
        "An array of u32 claims 5,000 items.",
    ),
    ("array.len-large", "array.numbers", ("u8", [7], "count", 2**30), "An array of u8 claims 2^30 items."),
    (
        "array.len-large/high-bits",
        "array.single",
        ("u32", [7], "count", 2**32 + 1),
        "An array's count is right only in its low 32 bits.",
    ),
    (
        "array.len-wrap",
        "array.numbers",
        ("u64", [7], "count", 2**61 + 1),
        "An array of u64 claims 2^61 + 1 items, whose size wraps to 8 bytes.",
    ),
    (
        "array.len-max",
        "array.numbers",
        ("u8", [7], "count", 2**64 - 1),
        "An array of u8 claims 2^64 - 1 items.",
    ),
    (
        "array.len-strings",
        "array.strings",
        ("string", ["x"], "count", 2**28),
        "An array claims 2^28 strings.",
    ),
):
    add(f"gguf.{_name}", Verdict.REJECT, SPEC, _summary, partial(_damaged, *_damage), twin=f"gguf.{_twin}")
