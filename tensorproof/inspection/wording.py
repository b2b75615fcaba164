"""Numbers and text from files, as people read them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorproof.reference.text import printable

_VALUE_CHARACTERS = 100


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def rounded_count(count: int) -> str:
    """As models are named: 135M, 1.5B, 7B."""
    return _scaled(count, 1000, ("", "K", "M", "B", "T"), digits=2)


def rounded_size(size: int) -> str:
    return _scaled(size, 1024, (" B", " KiB", " MiB", " GiB", " TiB"), digits=3)


def _scaled(number: float, step: int, units: Sequence[str], digits: int) -> str:
    power = 0
    while round(number) >= 1000 and power < len(units) - 1:
        number, power = number / step, power + 1
    decimals = max(digits - len(str(int(number))), 0)
    return f"{round(number, decimals):.15g}{units[power]}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def bits_text(bits: float | None) -> str:
    """Five decimals hold the rate of every dtype exactly."""
    return "-" if bits is None else f"{round(bits, 5):g}"


def type_text(entry: dict[str, Any]) -> str:
    return f"{entry['item_type']}[{entry['length']:,}]" if entry["type"] == "array" else str(entry["type"])


def value_text(entry: dict[str, Any]) -> str:
    """A metadata value on one line of bounded length."""
    value = entry["value"]
    text = _spelled(value, is_single="f32" in (entry["type"], entry.get("item_type")))
    if len(text) <= _VALUE_CHARACTERS:
        return f"{text[:-1]}, ...]" if entry.get("shortened") else text
    ending = f" ({len(value):,} characters)" if isinstance(value, str) else ""
    return f"{text[:_VALUE_CHARACTERS]}...{ending}"


def _spelled(value: Any, is_single: bool) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_spelled(item, is_single) for item in value)}]"
    if isinstance(value, str):
        quoted = value[:_VALUE_CHARACTERS].replace("\\", "\\\\").replace('"', '\\"')
        return f'"{one_line(quoted)}"'
    return str(np.float32(value) if is_single else value).lower()
