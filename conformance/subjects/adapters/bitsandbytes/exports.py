"""Making packed weights."""

from typing import Any

import torch
from bitsandbytes import functional

from tensorproof import Declares

DECLARES = Declares(arrays="torch", schemes=["bnb", "bnb-int8"], inputs=("F32", "F16", "BF16"))


def quantize_packed(weight: Any, config: dict[str, Any]) -> Any:
    if config.get("load_in_8bit"):
        codes, peaks, _ = functional.int8_vectorwise_quant(weight)
        return {"weight": codes, "SCB": peaks}
    kind, is_nested = config["bnb_4bit_quant_type"], config["bnb_4bit_use_double_quant"]
    # Otherwise each shape waits for torch.compile.
    with torch.compiler.set_stance("force_eager"):
        codes, state = functional.quantize_4bit(weight, quant_type=kind, compress_statistics=is_nested)
    return {"weight": codes} | {f"weight.{name}": it for name, it in state.as_dict(packed=True).items()}
