"""The states of torchao's 8-bit, 4-bit and FP8 optimizers, as `copy_` fills them."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torchao.optim.subclass_4bit import OptimState4bit
from torchao.optim.subclass_8bit import OptimState8bit
from torchao.optim.subclass_fp8 import OptimStateFp8

from tensorproof import Codec, Declares


def _save(state: Any) -> bytes:
    torch.save(state, file := io.BytesIO())
    return file.getvalue()


def _codec(zeros: Callable[..., Any], device: str, block: int, **claims: Any) -> Codec:
    return Codec(
        encode=lambda values: zeros(values.shape, block_size=block, device=device).copy_(values.to(device)),
        decode=lambda state: state.dequantize(),
        block=block,
        # The state poses as float32, so its own nbytes is that of the values.
        nbytes=lambda state: sum(getattr(state, name).nbytes for name in state.tensor_attrs),
        save=_save,
        load=lambda data: torch.load(io.BytesIO(data)),
        # The optimizers leave other lengths in float32. The classes would change the block size.
        lengths=lambda length: length > 0 and length % block == 0,
        floor=1e-12,
        finite_range=torch.finfo(torch.float32).max,
        **claims,
    )


def _codecs_on(device: str, suffix: str = "") -> dict[str, Codec]:
    codecs = {}
    for name, state, block, bounds in (
        ("8bit", OptimState8bit, 256, (0.007032, 0.003516)),
        ("4bit", OptimState4bit, 128, (0.1125, 0.0625)),
    ):
        second = _codec(partial(state.zeros, signed=False), device, block, signed=False, bound=bounds[1])
        codecs[name + suffix] = _codec(state.zeros, device, block, bound=bounds[0], second_moment=second)
        codecs[f"{name}-unsigned{suffix}"] = second
    return codecs | {f"fp8{suffix}": _codec(OptimStateFp8.zeros, device, 256, bound=1 / 28)}


DECLARES = Declares(arrays="torch")
CODECS = _codecs_on("cpu") | (_codecs_on("cuda", "-cuda") if torch.cuda.is_available() else {})
