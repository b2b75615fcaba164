"""The workloads of decoders. Bytes read and bytes written both count, as they do for the copy."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.suites.bench.sites import Device, Host
from tensorproof.conformance.suites.bench.workload import Prepared, Workload
from tensorproof.generators.bench.cases import DecodeBench
from tensorproof.generators.bench.inputs import COLUMNS, TILE_ELEMENTS, TILE_ROWS, tile
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief

_ODD_TILES = 8
_NO_WORK = Prepared(
    Finding(Outcome.UNSUPPORTED, "the result is a view of the input, so there is nothing to time")
)


def decoding(hook: Any, case: DecodeBench, site: Host, parts: int) -> Workload:
    stored, item = tile(case.dtype), DTYPES[case.output or "F32"].bits // 8
    parts = site.parts(parts, stored.nbytes, item * TILE_ELEMENTS)
    # Longer rows keep a card's larger input under 65,535 of them, which only `large` asks of a kernel.
    rows = parts * TILE_ROWS // (4 if isinstance(site, Device) else 1)
    shape = (rows, parts * TILE_ELEMENTS // rows)
    data = site.place(np.tile(stored, (parts, 1)).reshape(rows, -1), "U8")
    if case.output:
        result = site.dirty(shape, case.output)
        call = partial(hook, case.dtype, data, result)
        call()
    else:
        call = partial(_returning, hook, site, case.dtype, data)
        result = call()
    got = view_tensor("result", result)
    if got.data is None:
        raise ContractError("the result has no data")
    first = _NO_WORK if _address(result) == _address(data) else _tiles(got, shape, parts)
    size = parts * stored.nbytes + len(got.data)
    return Workload(first, call, size, size // 2)


def _returning(hook: Any, site: Host, dtype: str, data: Any) -> Any:
    result = hook(dtype, data)
    site.force(result)
    return result


def _address(array: Any) -> int:
    if hasattr(array, "data_ptr"):
        return int(array.data_ptr())
    if not isinstance(array, np.ndarray) and hasattr(getattr(array, "data", None), "ptr"):
        return int(array.data.ptr)
    return np.frombuffer(view_tensor("result", array).data, np.uint8).ctypes.data


def _tiles(got: Tensor, shape: tuple[int, int], parts: int) -> Prepared:
    if tuple(got.shape) != shape or not len(got.data) or len(got.data) % parts:
        found = f"shape {brief(list(got.shape))} and {len(got.data):,} bytes"
        return Prepared(Finding(Outcome.WRONG_VALUE, f"the result has {found}; its shape is {list(shape)}"))
    tiles = np.frombuffer(got.data, np.uint8).reshape(parts, -1)
    odd = (index for index in range(1, parts) if not np.array_equal(tiles[index], tiles[0]))
    chosen = {index: tiles[index].tobytes() for index in (0, *islice(odd, _ODD_TILES))}
    return Prepared(
        PASSED, {index: replace(got, shape=(TILE_ROWS, COLUMNS), data=it) for index, it in chosen.items()}
    )
