"""Tensor names."""

from tensorproof.generators.builders.safetensors import FORMAT, named, two_tensors
from tensorproof.generators.cases import accepts, either, rejects

_DUPLICATES = "the format forbids it but warns that parsers differ; the official library keeps the last"


@accepts("st.name.utf8", FORMAT)
def utf8() -> bytes:
    """Names hold raw UTF-8 characters of 2, 3 and 4 bytes."""
    return named("gr\u00f6\u00dfe", "\u91cd\u307f", "w\U0001f9ee").build()


@accepts("st.name.utf8/invisible", FORMAT)
def invisible() -> bytes:
    """Names differ only by characters that text tools tend to drop or treat as line ends."""
    return named("w", "\ufeffw", "w\u2028", "w\x7f", "w\x85", "w\xa0", "w\ufffd").build()


@accepts("st.name.escaped-pair", FORMAT)
def escaped_pair() -> bytes:
    """A character beyond the basic plane is written as an escaped surrogate pair."""
    return named("w\U0001f9ee", "\u00e9\u91cd").build(escape=True)


@accepts("st.name.json-syntax", FORMAT)
def json_syntax() -> bytes:
    """Names hold quotes, backslashes, braces, commas, colons and escaped control characters."""
    return named('a"b', "a\\b", "end\\", "{a}", "}", "[a,b]", "a:b", "a\nb", "\b\f\r\t", "\\u0061").build()


@accepts("st.name.json-syntax/solidus", FORMAT)
def escaped_solidus() -> bytes:
    """A slash is written with the optional escape."""
    return named("a/b").build(lambda text: text.replace("/", "\\/"))


@accepts("st.name.escaped-nul", FORMAT)
def escaped_nul() -> bytes:
    """Two names are equal up to an escaped NUL."""
    return named("a\0x", "a\0y").build()


@accepts("st.name.empty", FORMAT)
def empty() -> bytes:
    """A name is the empty string."""
    return named("", "b").build()


@accepts("st.name.long", FORMAT)
def long() -> bytes:
    """Two names of 10,000 bytes differ in their last byte."""
    return named("n" * 9999 + "a", "n" * 9999 + "b").build()


@accepts("st.name.no-normalising", FORMAT)
def no_normalising() -> bytes:
    """Names differ only by case, by an outer space or by Unicode composition."""
    return named("w", "W", "w ", " w", "\u00e9", "e\u0301").build()


@accepts("st.name.keywords", FORMAT)
def keywords() -> bytes:
    """Tensors are named like the header's own fields, like object internals and like paths."""
    return named("dtype", "shape", "data_offsets", "__proto__", "__metadata__x", "metadata", "a/b").build()


@rejects("st.name.dup-distinct-ranges", FORMAT)
def dup_distinct_ranges() -> bytes:
    """One name appears twice, over two different ranges."""
    return two_tensors().build(lambda text: text.replace('"b"', '"a"'))


@rejects("st.name.dup-by-escape", FORMAT)
def dup_by_escape() -> bytes:
    """One name appears twice over different ranges, once spelled with an escape."""
    return two_tensors().build(lambda text: text.replace('"b"', r'"\u0061"'))


@either("st.name.dup-identical", _DUPLICATES)
def dup_identical() -> bytes:
    """One name appears twice with the same entry."""
    file = two_tensors()
    return file.with_member("a", file.entry("a")).build()


@either("st.name.dup-conflicting", _DUPLICATES)
def dup_conflicting() -> bytes:
    """One name appears twice over the same range, as F32 and then as I32."""
    file = two_tensors()
    return file.with_member("a", {**file.entry("a"), "dtype": '"I32"'}).build().unsettled("a")
