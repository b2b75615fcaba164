"""Conversions between dtypes."""

from typing import Any

import torch

from tensorproof import Declares
from tensorproof.reference.dtypes.table import DTYPES

DECLARES = Declares(
    arrays="torch",
    overflow={"F8_E4M3": "saturate"}
    | dict.fromkeys(("F16", "BF16", "F8_E5M2"), "inf")
    | dict.fromkeys(("F8_E4M3FNUZ", "F8_E5M2FNUZ"), "nan"),
)


def dequantize(dtype: str, data: Any) -> Any:
    values = data.view(getattr(torch, str(DTYPES[dtype].array)))
    return values.float() if DTYPES[dtype].bits <= 16 else values


def quantize(dtype: str, values: Any) -> Any:
    return values.to(getattr(torch, str(DTYPES[dtype].array)))
