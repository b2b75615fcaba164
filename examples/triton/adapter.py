"""The adapter of the Triton kernels beside it.

pytest --impl=examples/triton/adapter.py                       # on a GPU
TRITON_INTERPRET=1 pytest --impl=examples/triton/adapter.py    # on the CPU, labelled `emulated`
"""

from collections.abc import Callable
from functools import partial

import q4_0_kernel
import q4_0_matmul
import torch
import triton

from tensorproof import Declares, Unsupported

INTERPRETED = triton.knobs.runtime.interpret
# The interpreter does not round to BF16 as a GPU does.
FLOATS = ("F32", "F16") if INTERPRETED else ("F32", "F16", "BF16")

_declares = partial(
    Declares,
    dtypes={"Q4_0"},
    arrays="torch",
    device="cpu" if INTERPRETED else "cuda",
    # The kernels load each scale as one float16.
    alignment=2,
    graphs=True,
)
DECLARES = {
    # The decoder takes bare pointers.
    "dequantize_into": _declares(outputs=FLOATS, strided=False),
    "linear": _declares(inputs=FLOATS),
}


def dequantize_into(dtype: str, data: torch.Tensor, out: torch.Tensor) -> None:
    q4_0_kernel.dequantize(data, out)


def linear(dtype: str, data: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    if data.ndim != 2:
        raise Unsupported("the kernel takes no stack of experts")
    return partial(q4_0_matmul.multiply, data.contiguous())
