"""Families of GGUF files that differ in one number, and pairs of files loaded in turn."""

from collections.abc import Iterator
from dataclasses import replace

from tensorproof.generators.builders.gguf import (
    SPEC,
    GgufFile,
    Typed,
    file_of,
    odd_sizes,
    two_tensors,
    unpadded,
)
from tensorproof.generators.cases import accepts, rejects

Sweep = Iterator[tuple[str, bytes]]
_WHOLE = "gguf.basic/keys"
_WHOLE_METADATA = "gguf.count.no-tensors-unpadded/keys"


def _with_keys() -> GgufFile:
    return two_tensors().with_keys(
        ("t.f", Typed("f32", 0.5)), ("t.s", Typed("string", ["x", "yz"])), ("t.u", Typed("u32", 7))
    )


@accepts(_WHOLE, SPEC)
def whole() -> bytes:
    """The basic file with a string, two numbers and an array as metadata."""
    return _with_keys().build()


@accepts(_WHOLE_METADATA, SPEC)
def whole_metadata() -> bytes:
    """A file of a string, two numbers and an array ends at its last value."""
    return unpadded(replace(_with_keys(), tensors=()))


@rejects("gguf.sweep.cut/header", SPEC, twin=_WHOLE)
def cut_header() -> Sweep:
    """A small file is cut at every byte up to the end of its descriptions."""
    image = _with_keys().build()
    return image.cuts(0, image.fields["padding"].start)


@rejects("gguf.sweep.cut/data", SPEC, twin=_WHOLE, needs_data=True)
def cut_data() -> Sweep:
    """A small file is cut at every byte after its descriptions."""
    image = _with_keys().build()
    return image.cuts(image.fields["padding"].start, len(image))


@rejects("gguf.sweep.cut/no-tensors", SPEC, twin=_WHOLE_METADATA)
def cut_metadata() -> Sweep:
    """A file without tensors is cut at every byte, so only the metadata can show the cut."""
    image = unpadded(replace(_with_keys(), tensors=()))
    return image.cuts(0, len(image))


@accepts("gguf.sweep.header-length", SPEC)
def header_length() -> Sweep:
    """The descriptions end at every remainder modulo 64."""
    for remainder in range(64):
        yield f"remainder {remainder}", odd_sizes(str(remainder)).with_header_remainder(remainder, 64).build()


@accepts("gguf.sweep.alignment", SPEC)
def alignment() -> Sweep:
    """Each power of two from 8 to 65,536, with descriptions that end on a boundary and beside it."""
    for size in (2**power for power in range(3, 17)):
        for remainder in (0, 1, size - 1):
            file = odd_sizes(f"{size} {remainder}").aligned(size).with_header_remainder(remainder, size)
            yield f"alignment {size}, remainder {remainder}", file.build()


@accepts("gguf.lifetime.reload", SPEC, reloads=True)
def reload() -> Sweep:
    """One file's tensors are kept while a file with the same names and shapes is loaded."""
    for label in ("first", "second"):
        yield (
            f"the {label} file",
            two_tensors(label).with_keys(("general.name", Typed("string", label * 32))).build(),
        )


@accepts("gguf.lifetime.reload/large", SPEC, reloads=True)
def reload_large() -> Sweep:
    """The same with tensors of 1 MiB, which allocators and pools treat differently."""
    for label in ("first", "second"):
        yield (
            f"the {label} file",
            file_of(("a", "F32", (256, 1024)), ("b", "F32", (256, 1024)), label=label).build(),
        )


@accepts("gguf.lifetime.replaced", SPEC, replaces=True)
def replaced() -> Sweep:
    """A file is loaded and dropped, another takes its path, and that path is loaded again."""
    return reload()
