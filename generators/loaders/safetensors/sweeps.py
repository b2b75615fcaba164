"""Families of safetensors files that differ in one number, and pairs of files loaded in turn."""

from collections.abc import Iterator
from functools import partial

from tensorproof.generators.builders.safetensors import FORMAT, file_of, two_tensors
from tensorproof.generators.cases import Verdict, accepts, add, rejects
from tensorproof.reference.dtypes.table import DTYPES

Sweep = Iterator[tuple[str, bytes]]


@rejects("st.sweep.cut/header", FORMAT)
def cut_header() -> Sweep:
    """The basic file is cut at every byte up to the end of its JSON."""
    image = two_tensors().build()
    return image.cuts(0, image.fields["padding"].start)


@rejects("st.sweep.cut/data", FORMAT, needs_data=True)
def cut_data() -> Sweep:
    """The basic file is cut at every byte after its JSON."""
    image = two_tensors().build()
    return image.cuts(image.fields["padding"].start, len(image))


@accepts("st.sweep.header-length", FORMAT)
def header_length() -> Sweep:
    """The header's length takes every remainder modulo 64."""
    for spaces in range(64):
        image = two_tensors(label=str(spaces)).build(padding=b" " * spaces)
        yield f"a header of {image.number('length')} bytes", image


@accepts("st.sweep.header-length/first-byte", FORMAT)
def first_byte() -> Sweep:
    """The length prefix starts like a JSON, pickle, zip or gzip file, or has a zero byte first."""
    for start in (b"{\x01", b"\x80\x02", b"\x80\x04", b"PK", b"\x1f\x8b", b"\x00\x01", b"\x00\x00\x01"):
        length = int.from_bytes(start, "little")
        bare = two_tensors().build(padding=b"").number("length")
        yield f"a header of {length} bytes", two_tensors().build(padding=b" " * (length - bare))


def _alignments(dtype: str) -> Sweep:
    for offset in range(1, 17):
        file = file_of(("a", "U8", (offset,)), ("b", dtype, (2, 3)), label=str(offset))
        yield f"{dtype} at offset {offset}", file.build()


for _dtype in ("F16", "BF16", "F32", "I64"):
    _summary = f"A tensor of {_dtype} starts at each offset from 1 to 16, after one of U8."
    _id = f"st.sweep.alignment/{DTYPES[_dtype].slug}"
    add(_id, Verdict.OPTIONAL, FORMAT, _summary, partial(_alignments, _dtype))


@accepts("st.lifetime.reload", FORMAT, reloads=True)
def reload() -> Sweep:
    """One file's tensors are kept while a file with the same names and shapes is loaded."""
    for label in ("first", "second"):
        yield f"the {label} file", two_tensors({"file": label * 9}, label).build()


@accepts("st.lifetime.reload/large", FORMAT, reloads=True)
def reload_large() -> Sweep:
    """The same with tensors of 1 MiB, which allocators and pools treat differently."""
    for label in ("first", "second"):
        yield (
            f"the {label} file",
            file_of(("a", "F32", (256, 1024)), ("b", "F32", (256, 1024)), label=label).build(),
        )


@accepts("st.lifetime.replaced", FORMAT, replaces=True)
def replaced() -> Sweep:
    """A file is loaded and dropped, another takes its path, and that path is loaded again."""
    return reload()
