"""The reference's own matrix products: float32 weights, summed in float64."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import dequantize
from tensorproof.reference.packed import dequantize_packed

# So many weights are widened at a time.
_STRIP_ELEMENTS = 2**18


def linear(dtype: str, data: Any) -> Callable[..., Array]:
    """A callable from `x[M, K]` to the float32 `x @ W.T`, where `W` is `dequantize(dtype, data)`.

    If `data` has a first axis of experts, the callable takes `(x, experts)`, with an index for each row.
    """
    return _multiplier(dequantize(dtype, data))


def linear_packed(tensors: Mapping[str, Any], config: Mapping[str, Any]) -> Callable[..., Array]:
    """As `linear`, for the weight that `dequantize_packed` gives."""
    return _multiplier(dequantize_packed(tensors, config))


def _multiplier(weight: Array) -> Callable[..., Array]:
    if weight.ndim not in (2, 3) or weight.dtype.kind == "c":
        raise ValueError(f"a weight is a real matrix or a stack of them, not {weight.dtype} {weight.shape}")
    return partial(_by_matrix if weight.ndim == 2 else _by_experts, weight)


def _by_matrix(weight: Array, x: Any) -> Array:
    wide = _as_rows(x, weight)
    y = np.empty((len(wide), len(weight)), np.float32)
    step = max(_STRIP_ELEMENTS // max(weight.shape[1], 1), 1)
    with np.errstate(all="ignore"):
        for start in range(0, len(weight), step):
            y[:, start : start + step] = wide @ weight[start : start + step].astype(np.float64).T
    return y


def _by_experts(stack: Array, x: Any, experts: Any) -> Array:
    wide, chosen = _as_rows(x, stack), np.asarray(experts)
    if chosen.shape != wide.shape[:1] or (chosen.size and chosen.dtype.kind not in "iu"):
        raise ValueError(f"experts needs {len(wide):,} integers, not {chosen.dtype} {chosen.shape}")
    y = np.empty((len(wide), stack.shape[1]), np.float32)
    for expert in np.unique(chosen):
        if not 0 <= expert < len(stack):
            raise ValueError(f"there is no expert {expert} in a stack of {len(stack):,}")
        y[chosen == expert] = _by_matrix(stack[expert], wide[chosen == expert])
    return y


def _as_rows(x: Any, weight: Array) -> Array:
    rows = np.asarray(x)
    if not np.can_cast(rows.dtype, np.float64):
        raise TypeError(f"x must hold real numbers of at most 64 bits, not {rows.dtype}")
    if rows.ndim != 2 or rows.shape[1] != weight.shape[-1]:
        raise ValueError(f"x must have the shape (M, {weight.shape[-1]}), not {rows.shape}")
    return rows.astype(np.float64, copy=False)
