"""The `device.*` cases: what only a GPU can get wrong. The `decode.*` cases run there too."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from tensorproof.generators.cases import Verdict, register
from tensorproof.generators.contents import tensor
from tensorproof.generators.decode.arrays import basic
from tensorproof.generators.decode.samples import DTypeCase, Rows
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

# Odd, so that an index that wraps at a power of two lands on other values.
TILE_ROWS = 7


@dataclass(frozen=True, kw_only=True)
class DeviceCase(DTypeCase):
    """A large case repeats its rows `tiles` times. `suspect` explains tiles that come out unlike."""

    family: ClassVar[str] = "device"
    tiles: int = 1
    suspect: str = ""

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("dequantize", "dequantize_into")

    @property
    def marker(self) -> str:
        return "large" if self.tiles > 1 else "decode"


def _tile(columns: int, dtype: DType) -> Iterator[Rows]:
    data = np.frombuffer(tensor(dtype.name, (TILE_ROWS, columns), "device").data, np.uint8)
    yield Rows(f"{TILE_ROWS} rows of {columns:,} elements, repeated", data.reshape(TILE_ROWS, -1))


def _add(
    rule: str,
    summary: str,
    authority: str,
    make: Callable[[DType], Iterator[Rows]] = basic,
    tiles: int = 1,
    suspect: str = "",
) -> None:
    for dtype in DTYPES.values():
        register(
            DeviceCase(
                id=f"{rule}/{dtype.slug}",
                verdict=Verdict.OPTIONAL,
                authority=authority,
                summary=f"{dtype.name}: {summary}",
                twin=f"decode.{dtype.slug}",
                dtype=dtype,
                make=make,
                tiles=tiles,
                suspect=suspect,
            )
        )


_ANY_SHAPE = "the adapter contract, which sets no limit on rows or elements"

_add(
    "device.stream",
    "on a side stream, behind a delayed producer, and beside a busy default stream.",
    "the adapter contract: device hooks use the current stream",
)
_add(
    "device.graph",
    "captured in a CUDA graph, and replayed with other input.",
    "the declaration graphs=True",
)
_add(
    "device.rows",
    "more than 65,535 rows.",
    _ANY_SHAPE,
    partial(_tile, 512),
    tiles=10_001,
    suspect="a grid has at most 65,535 blocks along y and z",
)
_add(
    "device.elements",
    "more than 2^31 elements.",
    _ANY_SHAPE,
    partial(_tile, 2**16),
    tiles=4_700,
    suspect="an index, a byte offset or a count has only 32 bits",
)
