"""Sizes as people type them, such as 64M, 1.5 GiB or 7B."""

import re
from collections.abc import Mapping

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?) *([A-Z]*)")
_POWERS = {"K": 1, "M": 2, "G": 3, "T": 4}

# These mean bytes wherever they stand: MB is a million, and MiB is 2**20.
BYTE_UNITS = {
    f"{prefix}{ending}": base**power
    for prefix, power in _POWERS.items()
    for ending, base in (("B", 1000), ("IB", 1024))
}
# Where only bytes can be meant, M and Mi are 2**20 too.
MEMORY_UNITS = {
    "": 1,
    "B": 1,
    **BYTE_UNITS,
    **{f"{prefix}{ending}": 1024**power for prefix, power in _POWERS.items() for ending in ("", "I")},
}
# As models are named: B is a billion.
COUNT_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}


def parse_size(text: str, units: Mapping[str, int]) -> float | None:
    """Return the amount, or None unless the text is a number with one of these units, in any letter case."""
    match = _SIZE.fullmatch(text.strip().upper())
    if not match or match[2] not in units:
        return None
    return float(match[1]) * units[match[2]]
