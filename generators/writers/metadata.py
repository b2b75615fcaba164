"""The `writer.*` cases about metadata, in which the formats differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from tensorproof.generators.builders.gguf import Typed
from tensorproof.generators.builders.safetensors import FORMAT, METADATA
from tensorproof.generators.builders.vocabulary import token_types, tokens_and_merges
from tensorproof.generators.cases import GGUF, SAFETENSORS, Verdict
from tensorproof.generators.writers.cases import add, basic
from tensorproof.generators.writers.jobs import Job, ordinary
from tensorproof.reference.gguf.reader import ALIGNMENT_KEY
from tensorproof.reference.gguf.values import VALUE_TYPES
from tensorproof.reference.safetensors.header import MAX_HEADER_BYTES

_TEXTS = ["text", "", " padded ", 'a "b" \\ \n\t\x01', "\ufeff\xe9\u5c64\U0001f600", "1", "true", '{"a": 1}']
_REPEATED = "The same input is saved twice; different bytes are advisory."


def _with(metadata: Mapping[str, Any]) -> list[Job]:
    return [replace(job, metadata=metadata) for job in basic()]


def _values(kind: str) -> list[Any]:
    if kind in ("string", "bool"):
        return list(_TEXTS) if kind == "string" else [True, False]
    if kind[0] == "f":
        return [0.1, -0.0, 1.0, 1e-40 if kind == "f32" else 1e-310, inf, nan]
    limits = np.iinfo(np.dtype(f"<{VALUE_TYPES[kind]}"))
    return [1, int(limits.min), int(limits.max)]


def _scalars(kind: str) -> list[Job]:
    return _with({f"test.value{number}": Typed(kind, it) for number, it in enumerate(_values(kind))})


def _array(kind: str, values: list[Any]) -> list[Job]:
    return _with({"test.array": Typed(kind, values), "test.after": Typed("string", "after")})


def _aligned() -> Iterator[Job]:
    tensors = {name: ordinary(name, shape=(3, 3)) for name in "abc"}
    for alignment in (8, 64, 4096):
        yield Job(tensors, {ALIGNMENT_KEY: Typed("u32", alignment)}, f"an alignment of {alignment}")


def _reserved() -> Iterator[Job]:
    tensors = {METADATA: ordinary("a"), "b": ordinary("b")}
    yield Job(tensors, None, "without metadata")
    yield Job(tensors, {"key": "value"}, "with metadata")


def _add_safetensors() -> None:
    new = partial(add, SAFETENSORS)
    strings = {f"key{number}": text for number, text in enumerate(_TEXTS)}
    new("meta.strings", "Values with escapes, and values that look like JSON.", partial(_with, strings))
    new(
        "meta.keys", "Odd keys, and the names of tensors.", partial(_with, dict.fromkeys([*_TEXTS, "a"], "x"))
    )
    new("meta.empty", "An empty map.", partial(_with, {}))
    new("meta.large", "A value of 2 MiB.", lambda: _with({"key": "v" * 2**21}))
    new("meta.no-tensors", "Metadata and no tensors.", lambda: [Job({}, {"key": "value"})])
    new("meta.no-tensors/empty", "An empty map and no tensors.", lambda: [Job({}, {})])
    new("repeatable", _REPEATED, partial(_with, strings), situation="twice")
    summary = f"A tensor is called {METADATA}, which no file can hold."
    new("name.reserved", summary, _reserved, verdict=Verdict.REJECT, authority=FORMAT)
    summary, job = (
        "The header would be over the limit that readers have.",
        Job({}, {}, filler=MAX_HEADER_BYTES),
    )
    new("meta.over-limit", summary, lambda: [job], verdict=Verdict.REJECT, authority=FORMAT)


def _add_gguf() -> None:
    new = partial(add, GGUF)
    for kind in (kind for kind in VALUE_TYPES if kind != "array"):
        new(f"value.{kind}", f"Values of type {kind} keep that type.", partial(_scalars, kind))
        new(f"array.{kind}", f"An array of {kind} keeps that type.", partial(_array, kind, _values(kind)))
    nested = [Typed("i32", [1, 2]), Typed("i32", [3])]
    new("array.single", "An array of one item stays an array.", partial(_array, "u32", [7]))
    new("array.empty", "An empty array is stored, not dropped.", partial(_array, "u32", []))
    new("array.nested", "An array of arrays.", partial(_array, "array", nested))
    new(
        "array.long",
        "A vocabulary of 20,000 strings.",
        lambda: _array("string", [f"\u0120{it}" for it in range(20_000)]),
    )
    new(
        "array.long/numbers",
        "An array of i32 with an item for each of 262,656 tokens.",
        lambda: _with(dict([token_types()])),
        twin="writer.gguf.array.i32",
    )
    new(
        "array.long/vocabulary",
        "262,656 tokens and as many merges, which take over 16 MiB.",
        lambda: _with(dict(tokens_and_merges())),
        verdict=Verdict.OPTIONAL,
        twin="writer.gguf.array.string",
        is_real_size=True,
    )
    new("padding/alignment", "The layout follows a declared general.alignment.", _aligned)
    new("repeatable", _REPEATED, partial(_scalars, "string"), situation="twice")


_add_safetensors()
_add_gguf()
