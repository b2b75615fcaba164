"""The blockwise 8-bit states of bitsandbytes, with the tables and the block size of its optimizers."""

import io
import os
from typing import Any
from unittest import mock

import torch

from tensorproof import Codec, Declares

# Beside the `kernels` package, this import would try to download a kernel.
with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"):
    from bitsandbytes import functional

_BLOCK = 256


def _decode(state: dict[str, Any]) -> Any:
    return functional.dequantize_blockwise(
        state["codes"], absmax=state["absmax"], code=state["qmap"], blocksize=_BLOCK
    )


def _save(state: dict[str, Any]) -> bytes:
    torch.save(state, file := io.BytesIO())
    return file.getvalue()


def _codec(device: str, signed: bool, **claims: Any) -> Codec:
    table = functional.create_dynamic_map(signed=signed)

    def encode(values: Any) -> dict[str, Any]:
        codes, state = functional.quantize_blockwise(values.to(device), code=table, blocksize=_BLOCK)
        return {"codes": codes, "absmax": state.absmax, "qmap": state.code}

    return Codec(
        encode=encode,
        decode=_decode,
        block=_BLOCK,
        signed=signed,
        nbytes=lambda state: sum(tensor.nbytes for tensor in state.values()),
        save=_save,
        load=lambda data: torch.load(io.BytesIO(data)),
        finite_range=torch.finfo(torch.float32).max,
        **claims,
    )


def _codecs_on(device: str, suffix: str = "") -> dict[str, Codec]:
    second = _codec(device, signed=False, bound=0.003531)
    first = _codec(device, signed=True, bound=0.007047, second_moment=second)
    return {f"8bit{suffix}": first, f"8bit-unsigned{suffix}": second}


DECLARES = Declares(arrays="torch")
CODECS = _codecs_on("cpu") | (_codecs_on("cuda", "-cuda") if torch.cuda.is_available() else {})
