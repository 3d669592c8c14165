"""Numbers for people to read, on the terminal and in pages."""

import math
from collections.abc import Iterable


def decimals_for(size: float, digits: int = 4) -> int:
    """How many decimals give a number of this size so many significant digits."""
    return max(0, digits - 1 - math.floor(math.log10(size))) if 0 < size < math.inf else 0


def number(value: float | None, decimals: int | None = None) -> str:
    """With thousands marks, and by default four significant digits or more. None and NaN are blank."""
    if value is None or math.isnan(value):
        return ""
    if abs(value) >= 1e13 or (decimals is None and abs(value) < 1e-4):
        return f"{value:.4g}"
    if decimals is None:
        decimals = decimals_for(abs(value))
    return f"{value:z,.{decimals}f}"


def alike(values: Iterable[float | None]) -> list[str]:
    """A column of numbers with the same decimals: those that its lower quartile needs."""
    values = list(values)
    sizes = sorted(abs(value) for value in values if value and math.isfinite(value))
    decimals = decimals_for(sizes[len(sizes) // 4]) if sizes else 0
    return [number(value, decimals if decimals < 8 else None) for value in values]


def forecast_decimals(size: float, error: float | None) -> int:
    """Enough for four digits of a forecast, and for two of its usual error.

    >>> number(50.0034, forecast_decimals(50, 0.004))
    '50.0034'
    """
    for_error = min(decimals_for(error or 0, 2), decimals_for(abs(size), 12))
    return max(decimals_for(abs(size)), for_error)


def counted(count: float, noun: str) -> str:
    """Such as "1 round", "2 rounds" and "2 series"."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 or noun.endswith('s') else 's'}"


def duration(seconds: float) -> str:
    """In the largest unit that it has two of."""
    units = {"d": 86_400, "h": 3600, "min": 60}
    unit = next((unit for unit, size in units.items() if seconds >= 2 * size), "s")
    return f"{max(seconds, 0) / units.get(unit, 1):,.0f} {unit}"
