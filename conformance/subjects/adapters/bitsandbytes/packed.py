"""Packed weights."""

from typing import Any

import torch
from bitsandbytes import functional

from tensorproof import Declares

DECLARES = Declares(arrays="torch", schemes=["bnb", "bnb-int8", "bnb-experts"])


def dequantize_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    codes = tensors.pop("weight")
    if "SCB" in tensors:
        return functional.int8_vectorwise_dequant(codes, tensors["SCB"])
    state = functional.QuantState.from_dict(tensors, torch.device("cpu"))
    # Otherwise odd shapes and large blocks each wait for torch.compile.
    with torch.compiler.set_stance("force_eager"):
        return functional.dequantize_4bit(codes, state)
