"""Optimizer state."""

from typing import Any

from tensorproof import Declares

DECLARES = Declares()
CODECS: Any = None
