"""Measured figures as text."""

from decimal import Decimal


def three_digits(number: float) -> str:
    rounded = f"{number:.3g}"
    return f"{Decimal(rounded):,f}" if 1e-9 <= number < 1e15 else rounded


def duration(seconds: float) -> str:
    unit, scale = next((it for it in (("s", 1), ("ms", 1e3)) if seconds * it[1] >= 1), ("us", 1e6))
    return f"{three_digits(seconds * scale)} {unit}"


def percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"
