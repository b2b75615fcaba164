"""The reference's own CUDA decoders."""

from dataclasses import replace

import cupy  # noqa: F401  (without it the run should stop at once, and say what to install)

from tensorproof import Declares
from tensorproof.reference.cuda import dequantize, dequantize_into
from tensorproof.reference.cuda.source import DECODED
from tensorproof.reference.declares import PRECISIONS

__all__ = ["DECLARES", "dequantize", "dequantize_into"]

_COMMON = Declares(dtypes=[dtype.name for dtype in DECODED], arrays="cupy", device="cuda", graphs=True)
DECLARES = {"dequantize": _COMMON, "dequantize_into": replace(_COMMON, outputs=PRECISIONS)}
