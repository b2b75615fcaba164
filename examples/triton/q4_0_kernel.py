"""A Triton decoder of Q4_0. A block is an f16 scale and 16 bytes; byte k holds elements k and k + 16."""

import torch
import triton
import triton.language as tl

BLOCKS_PER_PROGRAM = 128


@triton.jit
def _kernel(data, out, blocks, BLOCKS: tl.constexpr):
    # A program id has 32 bits, and the offsets of a large tensor need 64.
    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    element = tl.arange(0, 32)[None, :]
    is_inside = block < blocks
    start = data + 18 * block
    scale = tl.load(start.to(tl.pointer_type(tl.float16)), mask=is_inside).to(tl.float32)
    packed = tl.load(start + 2 + element % 16, mask=is_inside).to(tl.int32)
    code = (packed >> element // 16 * 4 & 15) - 8
    values = scale * code.to(tl.float32)
    tl.store(out + 32 * block + element, values.to(out.dtype.element_ty), mask=is_inside)


def dequantize(data: torch.Tensor, out: torch.Tensor) -> None:
    """Both tensors are dense. Triton launches on torch's current stream."""
    if blocks := out.numel() // 32:
        _kernel[(triton.cdiv(blocks, BLOCKS_PER_PROGRAM),)](data, out, blocks, BLOCKS=BLOCKS_PER_PROGRAM)
