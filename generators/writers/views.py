"""The ways in which an array's memory can differ from its logical values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor

Step = Callable[[Any], Any]


@dataclass(frozen=True)
class View:
    """How to take it of a [4, 6] array of NumPy or CuPy, and of torch. None: that library cannot."""

    summary: str
    numpy: Step | None
    torch: Step | None


def _both(summary: str, step: Step) -> View:
    return View(summary, step, step)


def _unaligned(array: Any) -> Any:
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


VIEWS = {
    "dense": _both("An ordinary array.", lambda it: it),
    "transposed": _both("A transposed view.", lambda it: it.T),
    "transposed/square": _both(
        "The transpose of a square, whose shape gives nothing away.",
        lambda it: it.reshape(-1)[:16].reshape(4, 4).T,
    ),
    "permuted": _both("Three axes in another order.", lambda it: it.reshape(2, 3, 4).swapaxes(0, 1)),
    "column-major": View(
        "A column-major array that owns its memory.",
        lambda it: it.copy("F"),
        lambda it: it.T.contiguous().T.clone(),
    ),
    "stepped": _both("Every other column.", lambda it: it[:, ::2]),
    "stepped/rows": _both("Every other row.", lambda it: it[::2]),
    "stepped/vector": _both("One column as a vector.", lambda it: it[:, 1]),
    "offset": _both("Dense rows from the middle of a larger array.", lambda it: it[1:3]),
    "offset/columns": _both("Some columns of a wider array.", lambda it: it[:, 1:4]),
    "reversed": View("Negative strides.", lambda it: it[::-1, ::-1], None),
    "broadcast": View(
        "One row repeated with a stride of 0.",
        lambda it: np.broadcast_to(it[0], (3, 6)),
        lambda it: it[0].expand(3, 6),
    ),
    "conjugated": _both("A conjugate, which torch keeps as a flag on the old bytes.", lambda it: it.conj()),
    "conjugated/negated": _both(
        "One element of the imaginary part of a conjugate, which torch keeps negated by a flag.",
        lambda it: it.conj().imag[0, :1],
    ),
    "big-endian": View("A big-endian array.", lambda it: it.astype(it.dtype.newbyteorder(">")), None),
    "unaligned": View("An array at an odd address.", _unaligned, None),
    "requires-grad": View("A parameter that requires a gradient.", None, lambda it: it.requires_grad_()),
}
# These are parts of other cases.
STEPS = VIEWS | {
    "top": _both("", lambda it: it[:2]),
    "bottom": _both("", lambda it: it[2:]),
    "none": _both("", lambda it: it[:0]),
}


def logical(base: Tensor, view: str) -> Tensor:
    """What a writer must store for this view, by NumPy's own copy in row-major order."""
    step = STEPS[view].numpy
    if view == "dense" or step is None:
        return base
    is_complex = DTYPES[base.dtype].kind == "complex"
    items = np.frombuffer(base.data, "<c8" if is_complex else f"<u{DTYPES[base.dtype].bits // 8}")
    values = step(items.reshape(base.shape))
    dtype = "F32" if is_complex and values.dtype.kind == "f" else base.dtype
    return Tensor(dtype, values.shape, values.astype(values.dtype.newbyteorder("<")).tobytes("C"))
