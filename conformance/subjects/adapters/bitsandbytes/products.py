"""Products with packed weights."""

from typing import Any

import bitsandbytes
import torch
from bitsandbytes import functional

from tensorproof import Declares

DECLARES = Declares(
    arrays="torch",
    schemes=["bnb", "bnb-int8"],
    inputs=("F32", "F16", "BF16"),
    # The 8-bit product takes x through F16.
    compute={"F16": "F16", "BF16": "BF16", "bnb-int8": "F16"},
    int8_activations={"bnb-int8": "row"},
)


def linear_packed(tensors: dict[str, Any], config: dict[str, Any]) -> Any:
    codes = tensors["weight"]
    if "SCB" in tensors:
        int8 = bitsandbytes.MatmulLtState(CB=codes, SCB=tensors["SCB"])
        # In training, a CPU would decode the weight and multiply floats.
        int8.is_training = int8.has_fp16_weights = False
        return lambda x: bitsandbytes.matmul(x, codes, state=int8)
    others = {name: tensor for name, tensor in tensors.items() if name != "weight"}
    state = functional.QuantState.from_dict(others, torch.device("cpu"))

    def multiply(x: Any) -> Any:
        # Otherwise odd shapes and large blocks each wait for torch.compile.
        with torch.compiler.set_stance("force_eager"):
            return bitsandbytes.matmul_4bit(x, codes, state)

    return multiply
