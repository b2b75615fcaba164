"""The small floats of ml_dtypes, which holds each 4-bit or 6-bit element in a byte of its own."""

from typing import Any

import ml_dtypes
import numpy as np

from tensorproof import Declares
from tensorproof.reference.dtypes.plain import unpack_codes
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS

_TYPES = {dtype.name: getattr(ml_dtypes, str(dtype.array)) for dtype in SMALL_FLOATS if dtype.name != "F16"}
DECLARES = Declares(dtypes=_TYPES, overflow="inf")


def dequantize(dtype: str, data: Any) -> Any:
    codes = unpack_codes(DTYPES[dtype], data.flatten())
    return (
        codes.view(_TYPES[dtype])
        .astype(np.float32)
        .reshape(len(data), data.shape[1] * 8 // DTYPES[dtype].bits)
    )


def quantize(dtype: str, values: Any) -> Any:
    return values.astype(_TYPES[dtype])
