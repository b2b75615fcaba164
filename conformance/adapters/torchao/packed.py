"""Packed weights."""

from typing import Any

from tensorproof import Declares

DECLARES = Declares()
dequantize_packed: Any = None
