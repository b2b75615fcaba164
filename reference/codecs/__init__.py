"""Optimizer-state codecs."""

from typing import Any

CODECS: Any = None
