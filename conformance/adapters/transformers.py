"""The torch decoders for GGUF block types in transformers."""

from typing import Any

from transformers.integrations.gguf import dequant

from tensorproof import Declares
from tensorproof.reference.dtypes import DTYPES

DECLARES = Declares(arrays="torch")


def dequantize(dtype: str, data: Any) -> Any:
    return dequant.dequantize(data.flatten(), DTYPES[dtype].ggml_id).reshape(len(data), -1)
