"""The reserved member `__metadata__`."""

from functools import partial

from tensorproof.generators.builders.image import Image
from tensorproof.generators.builders.safetensors import FORMAT, METADATA, SafetensorsFile, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, either, rejects

_TWIN = "st.meta.last"


def _with_metadata(text: str) -> Image:
    return two_tensors().with_member(METADATA, text).build()


@accepts("st.meta.strings", FORMAT)
def strings() -> bytes:
    """Metadata has an empty key, an empty value, and values that look like JSON or are not ASCII."""
    metadata = {"": "no key", "empty": "", "json": '{"a": [1, "}"]}', "number": "007", "flag": "true"}
    return two_tensors({**metadata, "\u00fc": " \u91cd\U0001f9ee\n", "a": "also a tensor's name"}).build()


@accepts("st.meta.empty", FORMAT)
def empty() -> bytes:
    """The metadata is an empty object."""
    return two_tensors({}).build()


@accepts("st.meta.only", FORMAT)
def only() -> bytes:
    """There is metadata and no tensor."""
    return SafetensorsFile({}, {"format": "pt"}).build()


@accepts(_TWIN, FORMAT)
def last() -> bytes:
    """The metadata comes after the tensors."""
    file = two_tensors({"format": "pt"})
    file.members.append(file.members.pop(0))
    return file.build()


@accepts("st.meta.large", FORMAT)
def large() -> bytes:
    """One value has 2 MiB."""
    return two_tensors({"text": "".join(f"{index:07x} " for index in range(2**18))}).build()


@accepts("st.meta.large/over-16mib", FORMAT, is_real_size=True)
def over_16_mib() -> bytes:
    """One value takes the header past 16 MiB, as 150,000 tensors would. The tensors' entries follow it."""
    line = "".join(f"{index:07x} " for index in range(2**13))
    return two_tensors({"text": "".join(f"{index} {line}" for index in range(2**8))}).build()


@either("st.meta.null", "the format asks for a map; the official library accepts null", twin=_TWIN)
def null() -> bytes:
    """The metadata is null."""
    return _with_metadata("null")


for _kind, _text in (
    ("number", "1"),
    ("bool", "true"),
    ("null", "null"),
    ("object", '{"a":"b"}'),
    ("list", '["a"]'),
):
    _make = partial(_with_metadata, f'{{"key":{_text}}}')
    add(f"st.meta.value-{_kind}", Verdict.STRICT, FORMAT, f"A value is a JSON {_kind}.", _make, twin=_TWIN)


@rejects("st.meta.not-map", FORMAT, strict=True, twin=_TWIN)
def not_map() -> bytes:
    """The metadata is a string."""
    return _with_metadata('"text"')


@rejects("st.meta.is-tensor", FORMAT, twin=_TWIN)
def is_tensor() -> bytes:
    """The reserved name holds a tensor's entry."""
    return two_tensors().build(lambda text: text.replace('"b"', f'"{METADATA}"'))


@rejects("st.meta.twice", FORMAT, strict=True, twin=_TWIN)
def twice() -> bytes:
    """The metadata appears twice."""
    return two_tensors({"one": "1"}).with_member(METADATA, '{"two":"2"}').build()


@either("st.meta.dup-key", "the format forbids it; the official library keeps the last", twin=_TWIN)
def dup_key() -> bytes:
    """One key appears twice in the metadata."""
    return _with_metadata('{"key":"one","key":"two"}').unsettled("key")
