"""The layer of bitsandbytes NF4 and FP4. Blocks run over the flat weight, across the ends of rows."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Any, Self

import numpy as np

from tensorproof.reference.chunking import with_extent
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.layer import Factors, Layer
from tensorproof.reference.text import brief

STATE = "weight.quant_state.bitsandbytes__"
MODEL_TYPES = {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}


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
