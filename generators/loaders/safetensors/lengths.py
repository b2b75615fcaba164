"""The length prefix, and files that are cut or too long."""

from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, SafetensorsFile, file_of, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, rejects


@accepts("st.basic", FORMAT)
def basic() -> bytes:
    """Two F32 tensors, with the header padded to 8 bytes."""
    return two_tensors().build()


@accepts("st.basic/pages", FORMAT)
def pages() -> bytes:
    """One tensor of 64 KiB."""
    return file_of(("a", "F32", (64, 256))).build()


@accepts("st.basic/megabytes", FORMAT)
def megabytes() -> bytes:
    """A tensor of over 4 MiB that ends on no round size, between two small ones."""
    return file_of(("a", "F32", (5,)), ("b", "F32", (1031, 1033)), ("c", "F32", (7,))).build()


@rejects("st.file.empty", FORMAT)
def empty() -> bytes:
    """The file has no bytes."""
    return b""


@rejects("st.file.short-prefix", FORMAT)
def short_prefix() -> bytes:
    """The file has 7 bytes."""
    return basic()[:7]


@rejects("st.file.prefix-only", FORMAT)
def prefix_only() -> bytes:
    """Nothing follows the length prefix."""
    return basic()[:8]


@rejects("st.file.cut-in-header", FORMAT)
def cut_in_header() -> bytes:
    """The file ends in the middle of the JSON."""
    return two_tensors().build().cut("member[1].shape", 4)


def _without_last(size: int) -> bytes:
    return basic()[:-size]


for _name, _size, _summary in (
    ("cut-at-data", 40, "The header is whole, but no tensor data follows."),
    ("cut-last-tensor", 16, "The first tensor is whole and the second is absent."),
    ("cut-one-byte", 1, "The last byte of tensor data is absent."),
    ("cut-one-element", 4, "The last element is absent."),
):
    add(f"st.file.{_name}", Verdict.REJECT, FORMAT, _summary, partial(_without_last, _size), needs_data=True)


@rejects("st.file.cut-one-byte/listed-first", FORMAT, twin="st.offsets.key-order", needs_data=True)
def cut_listed_first() -> bytes:
    """The last byte is absent, from the tensor that the header lists first."""
    return two_tensors().reversed().build()[:-1]


@rejects("st.file.cut-one-byte/u8", FORMAT, twin="st.dtype.u8", needs_data=True)
def cut_one_u8() -> bytes:
    """The last byte is absent, and what remains is still whole elements."""
    return file_of(("a", "U8", (8,))).build()[:-1]


@rejects("st.file.cut-pages", FORMAT, twin="st.basic/pages", needs_data=True)
def cut_pages() -> bytes:
    """Only 100 bytes of a 64 KiB tensor exist, so whole memory pages are absent."""
    return pages()[: 100 - 2**16]


@rejects("st.file.trailing-bytes", FORMAT, strict=True)
def trailing_bytes() -> bytes:
    """Eight non-zero bytes follow the last tensor."""
    return basic() + b"trailing"


@rejects("st.file.trailing-zeros", FORMAT, strict=True)
def trailing_zeros() -> bytes:
    """Eight zero bytes follow the last tensor."""
    return basic() + bytes(8)


@rejects("st.file.lfs-pointer", FORMAT)
def lfs_pointer() -> bytes:
    """The file is the text of a Git LFS pointer."""
    return b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 90868376\n"


def _length_plus(change: int) -> bytes:
    image = two_tensors().build()
    return image.patch("length", image.number("length") + change)


def _length_of(length: int) -> bytes:
    return two_tensors().build().patch("length", length)


for _name, _make, _summary in (
    ("zero", partial(_length_of, 0), "The header length is 0."),
    ("large", partial(_length_of, 99_000_000), "A tiny file claims a header of 99,000,000 bytes."),
    ("max", partial(_length_of, 2**64 - 1), "The header length is 2^64 - 1, which wraps when 8 is added."),
    ("into-data", partial(_length_plus, 4), "The header length is 4 too large and takes in tensor data."),
    ("high-bits", partial(_length_plus, 2**32), "The header length is right only in its low 32 bits."),
):
    add(f"st.len.{_name}", Verdict.REJECT, FORMAT, _summary, _make)


@rejects("st.len.short", FORMAT)
def short() -> bytes:
    """The header length stops just before the closing brace."""
    image = two_tensors().build()
    return image.patch("length", image.fields["closing brace"].start - 8)


@rejects("st.len.past-eof", FORMAT, strict=True, twin="st.json.no-tensors")
def past_eof() -> bytes:
    """The JSON is complete, but the header length runs 64 bytes past the end of the file."""
    return SafetensorsFile({}).build(padding=b"").patch("length", 2 + 64)


@rejects("st.len.big-endian", FORMAT)
def big_endian() -> bytes:
    """The header length is stored big-endian."""
    image = two_tensors().build()
    return image.patch("length", image[:8][::-1])
