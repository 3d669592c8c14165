"""The forecasts that are still to come, as text: the rows of a table, and the page's first sentence."""

import math
from collections.abc import Mapping
from typing import Any

from aggregator.output.numbers import forecast_decimals, number
from aggregator.report.standing import Summary
from aggregator.report.trace import readable
from aggregator.report.words import joined


def rows_of(summary: Summary) -> list[dict[str, Any]]:
    """A row for each coming time, or for each key. Quantile levels become the columns q0.1 and so on."""
    rows: dict[Any, dict[str, Any]] = {}
    for place, given in enumerate(summary.get("next", ())):
        hidden = ("origin", "time") if "key" in given else ("origin",)
        row = {name: value for name, value in given.items() if name not in hidden}
        if "quantile" in row:
            level, forecast = row.pop("quantile"), row.pop("forecast")
            same_time = tuple(row.get(name) for name in ("series", "key", "time"))
            rows.setdefault(same_time, row)[f"q{level:g}"] = forecast
        else:
            rows[place] = row
    return list(rows.values())


def texts_of(row: Mapping[str, Any], usual_error: float | None) -> dict[str, str]:
    """A row's cells, with enough decimals to show the usual error and the width of its bands."""
    values = [value for value in row.values() if isinstance(value, float) and math.isfinite(value)] or [0.0]
    finest = min(filter(None, [usual_error, max(values) - min(values)]), default=0)
    decimals = forecast_decimals(max(map(abs, values)), finest)
    texts = {}
    for name, value in row.items():
        if name == "time":
            texts[name] = readable(value)
        else:
            texts[name] = number(value, decimals) if isinstance(value, float | None) else str(value)
    return texts


def centre(texts: Mapping[str, str]) -> str:
    """The point forecast, or the quantile nearest to the median."""
    if "forecast" in texts:
        return texts["forecast"]
    quantiles = _quantiles(texts)
    return quantiles[_nearest(quantiles, 0.5)]


def sentence(summary: Summary) -> str:
    """The next time's forecast with its bands; where rounds are posted, the newest."""
    if not (rows := rows_of(summary)):
        return ""
    texts = texts_of(rows[-1] if "key" in rows[0] else rows[0], summary["mae"])
    said = f"Next, for {texts.get('key') or texts['time']}: {centre(texts) or 'no forecast'}"
    bands = [f"{low} to {high} ({share})" for share, (low, high) in _bands(texts).items() if low]
    return f"{said}, within {joined(bands)}." if bands else f"{said}."


def _bands(texts: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The ends of each interval, or else of the band that is nearest to 80%."""
    if levels := [name.removeprefix("lo_") for name in texts if name.startswith("lo_")]:
        return {f"{level}%": (texts[f"lo_{level}"], texts[f"hi_{level}"]) for level in levels}
    if len(quantiles := _quantiles(texts)) < 2:
        return {}
    low, high = _nearest(quantiles, 0.1), _nearest(quantiles, 0.9)
    return {f"{high - low:.0%}": (quantiles[low], quantiles[high])}


def _quantiles(texts: Mapping[str, str]) -> dict[float, str]:
    return {float(name.removeprefix("q")): text for name, text in texts.items() if name.startswith("q0.")}


def _nearest(levels: Mapping[float, str], tau: float) -> float:
    return min(levels, key=lambda level: abs(level - tau))
