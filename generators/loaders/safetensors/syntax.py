"""The JSON text of the header, and the form of its entries."""

import json
from collections.abc import Callable
from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, LIBRARY, SafetensorsFile, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects


def _edited(edit: Callable[[str], str | bytes]) -> bytes:
    return two_tensors().build(edit)


def _replaced(old: str, new: str) -> bytes:
    return _edited(lambda text: text.replace(old, new, 1))


@accepts("st.json.no-tensors", FORMAT)
def no_tensors() -> bytes:
    """The header is an empty object, and there is no data."""
    return SafetensorsFile({}).build()


@accepts("st.json.unaligned-start", FORMAT)
def unaligned_start() -> bytes:
    """The header has no padding, and the data starts at an odd position."""
    return two_tensors().build(
        lambda text: text if len(text) % 2 else text.replace(":", ": ", 1), padding=b""
    )


@accepts("st.json.long-padding", FORMAT)
def long_padding() -> bytes:
    """4,096 spaces follow the JSON."""
    return two_tensors().build(padding=b" " * 4096)


@accepts("st.json.pretty", FORMAT)
def pretty() -> bytes:
    """Line ends, tabs and spaces stand between the tokens."""
    return _edited(lambda text: json.dumps(json.loads(text), indent="\t", separators=(" ,\r", " : ")))


@accepts("st.json.field-order", FORMAT)
def field_order() -> bytes:
    """Each entry lists data_offsets first and dtype last."""
    file = two_tensors()
    for member in file.members:
        member.value = dict(reversed(file.entry(member.name).items()))
    return file.build()


@accepts("st.json.escaped-field", FORMAT)
def escaped_field() -> bytes:
    """A field name and a dtype are spelled with Unicode escapes."""
    return _replaced('"dtype":"F32"', r'"\u0064type":"F\u00332"')


@either("st.json.leading-space", "the format wants a brace first; the official library accepts the space")
def leading_space() -> bytes:
    """A space comes before the opening brace."""
    return _replaced("{", " {")


@either("st.json.newline-padding", "the format pads with spaces only; the official library takes any")
def newline_padding() -> bytes:
    """The padding is line feeds, carriage returns and tabs."""
    return two_tensors().build(padding=b"\n\r\t\n")


@rejects("st.json.nul-padding", FORMAT, strict=True)
def nul_padding() -> bytes:
    """The padding is zero bytes."""
    return two_tensors().build(padding=bytes(4))


@rejects("st.json.utf16", FORMAT, strict=True)
def utf16() -> bytes:
    """The header is UTF-16."""
    return two_tensors().build(lambda text: text.encode("utf-16-le"), padding=b"")


@rejects("st.json.bad-utf8", FORMAT)
def bad_utf8() -> bytes:
    """A name holds the byte 0xFF."""
    return _edited(lambda text: text.encode().replace(b'"a"', b'"a\xff"'))


@rejects("st.json.top-array", FORMAT, twin="st.json.no-tensors")
def top_array() -> bytes:
    """The header is an empty list."""
    return SafetensorsFile({}).build(lambda _: "[]")


@rejects("st.json.top-null", FORMAT, twin="st.json.no-tensors")
def top_null() -> bytes:
    """The header is null."""
    return SafetensorsFile({}).build(lambda _: "null")


for _name, _verdict, _old, _new, _summary in (
    ("json.bom", Verdict.STRICT, "{", "\ufeff{", "A byte order mark comes before the opening brace."),
    ("json.trailing-text", Verdict.STRICT, "}}", "}} text", "Other text follows the closing brace."),
    ("json.two-objects", Verdict.STRICT, "}}", "}}{}", "A second object follows the first."),
    ("json.trailing-comma", Verdict.STRICT, "}}", "},}", "A comma comes before the closing brace."),
    ("json.comment", Verdict.STRICT, '"b"', '/* note */"b"', "The header holds a comment."),
    ("json.raw-control", Verdict.STRICT, '"a"', '"a\nz"', "A name holds a line feed that is not escaped."),
    ("json.syntax", Verdict.STRICT, ',"b"', ' "b"', "No comma separates two entries."),
    ("json.bad-escape", Verdict.REJECT, '"a"', r'"a\q"', "A name holds an escape that JSON lacks."),
    ("entry.dup-field", Verdict.REJECT, '"F32"', '"F32","dtype":"I32"', "An entry gives two dtypes."),
):
    add(f"st.{_name}", _verdict, FORMAT, _summary, partial(_replaced, _old, _new))


@either("st.json.lone-surrogate", "JSON's grammar allows it; the official library refuses")
def lone_surrogate() -> bytes:
    """A name holds half a surrogate pair."""
    return two_tensors().build(lambda text: text.replace('"a"', r'"a\ud800"')).unsettled("a")


@rejects("st.json.deep", FORMAT)
def deep() -> bytes:
    """An entry is 100,000 nested lists."""
    return SafetensorsFile({}).with_member("a", "[" * 100_000 + "]" * 100_000).build()


@either("st.entry.unknown-field", "the format is silent; the official library ignores the field")
def unknown_field() -> bytes:
    """An entry has an extra field."""
    return two_tensors().with_field("a", "note", '"extra"').build()


@either("st.entry.as-array", "the format shows an object; the official library also takes a list")
def as_array() -> bytes:
    """An entry is the list of its dtype, shape and offsets."""
    file = two_tensors()
    file.members[0].value = f"[{','.join(file.entry('a').values())}]"
    return file.build()


@rejects("st.entry.not-object", f"{FORMAT}; {LIBRARY}", strict=True)
def not_object() -> bytes:
    """A top-level member beside good tensors is a string."""
    return two_tensors().with_member("note", '"text"').build()


def _without(field: str) -> bytes:
    return two_tensors().with_field("a", field, None).build()


for _name, _field in (("dtype", "dtype"), ("shape", "shape"), ("offsets", "data_offsets")):
    add(
        f"st.entry.no-{_name}",
        Verdict.REJECT,
        FORMAT,
        f"An entry has no {_field}.",
        partial(_without, _field),
    )
