"""The adapter of the Triton kernel beside it.

pytest --impl=examples/triton/adapter.py                       # on a GPU
TRITON_INTERPRET=1 pytest --impl=examples/triton/adapter.py    # on the CPU, labelled `emulated`
"""

import q4_0_kernel
import torch
import triton

from tensorproof import Declares

INTERPRETED = triton.knobs.runtime.interpret

DECLARES = Declares(
    dtypes={"Q4_0"},
    arrays="torch",
    device="cpu" if INTERPRETED else "cuda",
    # The interpreter does not round to BF16 as a GPU does.
    outputs=("F32", "F16") if INTERPRETED else ("F32", "F16", "BF16"),
    # The kernel takes bare pointers, and loads each scale as one float16.
    strided=False,
    alignment=2,
    graphs=True,
)


def dequantize_into(dtype: str, data: torch.Tensor, out: torch.Tensor) -> None:
    q4_0_kernel.dequantize(data, out)
