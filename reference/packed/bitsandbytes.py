"""bitsandbytes NF4 and FP4. Blocks run over the flat weight, across the ends of rows."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Any, Self

import numpy as np

from tensorproof.reference.blocks.terms import Array
from tensorproof.reference.chunking import with_extent
from tensorproof.reference.packed.arrays import bytes_of
from tensorproof.reference.packed.given import Given, InvalidLayer, Settings
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.text import brief

STATE = "weight.quant_state.bitsandbytes__"
MODEL_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}
_MAX_STATE_BYTES = 2**16


@dataclass(frozen=True, eq=False, kw_only=True)
class FlatLayer(Layer):
    """`runs` are the flat tensors, each with the number of weights that one of its items covers."""

    state: Mapping[str, Any]
    runs: Mapping[str, tuple[Array, int]]
    tables: Mapping[str, Array]
    storage: np.dtype[Any]

    @property
    def bits(self) -> int:
        return 4

    @property
    def model_type(self) -> str:
        return MODEL_TYPES[self.state["dtype"]]

    def tensors(self) -> dict[str, Array]:
        tensors = {name: array for name, (array, _) in self.runs.items()}
        codes = tensors["weight"]
        tensors["weight"] = (codes if codes.size % self.storage.itemsize else codes.view(self.storage))[
            :, None
        ]
        state = np.frombuffer(json.dumps({**self.state, "shape": self.shape}).encode(), np.uint8)
        return {**tensors, **self.tables, STATE + self.state["quant_type"]: state}

    def shared(self) -> dict[str, Array]:
        return dict(self.tables)

    def grain(self, axis: int) -> tuple[int, str]:
        name, (_, unit) = max(self.runs.items(), key=lambda item: item[1][1])
        reason = f"a block of {brief(name)}, which covers {unit:,} weights in row-major order"
        if prod(self.shape[:axis]) > 1 and prod(self.shape[axis:]) % unit:
            return self.shape[axis], reason
        return unit // gcd(unit, prod(self.shape[axis + 1 :])), reason

    def take(self, axis: int, start: int, stop: int) -> Self:
        outer, inner = prod(self.shape[:axis]), prod(self.shape[axis + 1 :])
        runs = {
            name: (
                array.reshape(outer, -1)[:, start * inner // span : -(-stop * inner // span)].ravel(),
                span,
            )
            for name, (array, span) in self.runs.items()
        }
        return replace(self, shape=with_extent(self.shape, axis, stop - start), runs=runs)

    def fetched(self, fetch: Callable[[Array], Array]) -> Self:
        runs = {name: (fetch(array), span) for name, (array, span) in self.runs.items()}
        return replace(self, runs=runs, tables={name: fetch(it) for name, it in self.tables.items()})

    def block_scales(self, blocks: Array) -> Array:
        scales = self.runs["weight.absmax"][0].take(blocks)
        if "weight.nested_absmax" not in self.runs:
            return scales
        outer = self.runs["weight.nested_absmax"][0].take(blocks // self.state["nested_blocksize"])
        with np.errstate(all="ignore"):
            product = self.tables["weight.nested_quant_map"].take(scales) * outer
            return np.asarray(product + np.float32(self.state["nested_offset"]))

    def factors(self, expert: int, rows: range) -> Factors:
        (outputs, inputs), size = self.shape[-2:], self.state["blocksize"]
        start, count = (expert * outputs + rows.start) * inputs, len(rows) * inputs
        pairs = self.runs["weight"][0][start // 2 : (start + count + 1) // 2]
        fields = np.stack([pairs >> 4, pairs & 15], axis=1).ravel()[start % 2 :][:count]
        blocks = np.arange(start // size, (start + count - 1) // size + 1)
        edges = np.concatenate([[start], blocks[1:] * size, [start + count]])
        scale = np.repeat(self.block_scales(blocks), np.diff(edges))
        return Factors(
            fields.reshape(-1, inputs),
            scale.reshape(-1, inputs),
            self.tables["weight.quant_map"],
            scale_offset=self.state.get("nested_offset", 0),
        )


def _read_state(given: Given) -> Settings:
    """The JSON inside the layer, which alone knows the shape."""
    if given.config.get("load_in_8bit") or not given.config.flag("load_in_4bit", True):
        raise InvalidLayer("the config is for 8-bit bitsandbytes (load_in_8bit); only 4-bit is covered")
    stored = "nf4" if f"{STATE}nf4" in given.arrays else "fp4"
    kind = given.config.choice("bnb_4bit_quant_type", ("nf4", "fp4"), stored)
    text, where = given.array(STATE + kind, ("U8",)), f"tensor {STATE + kind!r}"
    if text.size > _MAX_STATE_BYTES:
        raise InvalidLayer(f"{where} has {text.size:,} bytes; the limit is {_MAX_STATE_BYTES:,}")
    try:
        values = json.loads(text.tobytes())
    except (ValueError, RecursionError) as error:
        raise InvalidLayer(f"{where} is not JSON: {error}") from None
    state = Settings(values, where)
    words = {"quant_type": state.choice("quant_type", (kind,)), "dtype": state.choice("dtype", MODEL_TYPES)}
    return Settings(values | words, where)


def read_bitsandbytes(given: Given) -> FlatLayer:
    state = _read_state(given)
    shape, size = state.sizes("shape", (2, 3)), state.size("blocksize")
    if size % 2:
        raise state.refuse("blocksize", "even")
    count, codes = prod(shape), given.array("weight", ranks=(1, 2))
    if codes.nbytes != -(-count // 2) or codes.dtype.hasobject:
        found = f"tensor 'weight' has {codes.nbytes:,} bytes"
        raise InvalidLayer(f"{found}, but the shape {list(shape)} in {state.where} needs {-(-count // 2):,}")

    def run(name: str, dtype: str, span: int) -> dict[str, tuple[Array, int]]:
        why = f"a weight of {list(shape)} in blocks of {span}"
        return {name: (given.shaped(name, (dtype,), [(-(-count // span),)], why), span)}

    def table(name: str, length: int) -> dict[str, Array]:
        return {name: given.shaped(name, ("F32",), [(length,)], "a value for each code")}

    is_nested = "nested_offset" in state.values or "weight.nested_absmax" in given.arrays
    runs = {
        "weight": (bytes_of(codes).reshape(-1), 2),
        **run("weight.absmax", "U8" if is_nested else "F32", size),
    }
    tables = table("weight.quant_map", 16)
    if is_nested:
        if type(offset := state.get("nested_offset")) not in (int, float) or abs(offset) > 3e38:
            raise state.refuse("nested_offset", "a number")
        runs |= run("weight.nested_absmax", "F32", size * state.size("nested_blocksize"))
        tables |= table("weight.nested_quant_map", 256)
    scheme, config = f"bnb-{state.get('quant_type')}", given.config.values
    return FlatLayer(scheme, config, shape, state=state.values, runs=runs, tables=tables, storage=codes.dtype)
