"""Values from files, as JSON that the strictest parser takes."""

import math
from typing import Any

_EXACT_IN_A_DOUBLE = 2**53


def well_formed(text: str) -> str:
    """Lone surrogates, which stand for bytes that are not UTF-8, become visible escapes."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def portable(value: Any, wrap_integers: bool = False) -> Any:
    """NaN and the infinities become `{"$float": …}`; on request, wide integers become `{"$int": …}`."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if wrap_integers and isinstance(value, int) and abs(value) > _EXACT_IN_A_DOUBLE:
        return {"$int": str(value)}
    if isinstance(value, list | tuple):
        return [portable(item, wrap_integers) for item in value]
    if isinstance(value, dict):
        return {well_formed(key): portable(item, wrap_integers) for key, item in value.items()}
    return value
