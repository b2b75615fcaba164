"""A Triton kernel for y = x @ W.T, which decodes the Q4_0 blocks of W a tile at a time."""

import torch
import triton
import triton.language as tl

TILE = {"TILE_M": 32, "TILE_N": 64, "TILE_K": 64}


@triton.jit
def _kernel(
    x, data, y, M, N, K, row_stride, column_stride,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    # A program id has 32 bits, and the offsets of a large tensor need 64.
    tile, tiles_across = tl.program_id(0).to(tl.int64), tl.cdiv(N, TILE_N)
    m = tile // tiles_across * TILE_M + tl.arange(0, TILE_M)[:, None]
    n = tile % tiles_across * TILE_N + tl.arange(0, TILE_N)[None, :]
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for first in range(0, K, TILE_K):
        along = first + tl.arange(0, TILE_K).to(tl.int64)
        k = along[None, :]
        values = tl.load(x + m * row_stride + k * column_stride, mask=(m < M) & (k < K), other=0)
        k = along[:, None]
        is_inside = (k < K) & (n < N)
        block = data + 18 * (n * (K // 32) + k // 32)
        scale = tl.load(block.to(tl.pointer_type(tl.float16)), mask=is_inside, other=0).to(tl.float32)
        packed = tl.load(block + 2 + k % 16, mask=is_inside, other=0).to(tl.int32)
        code = (packed >> (k % 32 // 16 * 4).to(tl.int32) & 15) - 8
        # By default a GPU would cut both factors to TF32.
        total = tl.dot(values.to(tl.float32), scale * code.to(tl.float32), total, input_precision="ieee")
    tl.store(y + m * N + n, total.to(y.dtype.element_ty), mask=(m < M) & (n < N))


def multiply(data: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """`data` is dense, with a row of blocks for each output. `x` may have any strides. `y` has its type."""
    (batch, inputs), (outputs, row_bytes) = x.shape, data.shape
    if inputs != row_bytes // 18 * 32:
        raise ValueError(f"rows of {row_bytes} bytes do not hold {inputs} weights")
    y = x.new_empty((batch, outputs))
    if tiles := triton.cdiv(batch, TILE["TILE_M"]) * triton.cdiv(outputs, TILE["TILE_N"]):
        _kernel[(tiles,)](x, data, y, batch, outputs, inputs, *x.stride(), **TILE)
    return y
