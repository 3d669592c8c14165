"""What bad values cost, and what the guards cost on real events: `python -m benchmarks.faults [faults events]`.

The series are simulated, or with `--data DIR` cut from DIR/series/NAME.csv. See docs/benchmarks.md.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aggregator import forecast
from aggregator.numerics import Floats

HOURS, DAYS = 24 * 63, 420
PUBLIC = {
    "load": "france_load_1h",
    "price": "finland_price_1h",
    "count": "bike_dc_1h",
    "solar": "germany_solar_1d",
    "daily": "wiki_views_1d",
}
FAULTS: dict[str, tuple[Callable[[Floats, float], Any], tuple[int, ...]]] = {
    "0": (lambda y, before: 0.0, (1, 6, 24)),
    "-999": (lambda y, before: -999.0, (1, 24)),
    "times 10": (lambda y, before: 10 * y, (1, 6)),
    "over 10": (lambda y, before: y / 10, (1, 6)),
    "stuck": (lambda y, before: before, (6, 24)),
    "times 1000": (lambda y, before: 1000 * y, (24, 72)),
}
"""What each kind makes of some values and the one before them, and its lengths in rows."""


def simulated(kind: str, rng: np.random.Generator) -> Floats:
    hour = np.arange(DAYS if kind == "daily" else HOURS)

    def drift(memory: float) -> Floats:
        return np.asarray(pd.Series(rng.normal(size=hour.size)).ewm(span=memory).mean() * memory**0.5).clip(-3, 3)

    day = np.sin((hour % 24 - 6) * np.pi / 12)
    weekend = hour // 24 % 7 >= 5
    match kind:
        case "load":
            return np.round(5000 * (1 + 0.2 * day - 0.1 * weekend + 0.04 * drift(100) + 0.01 * drift(3)))
        case "price":
            spikes = 1 + (rng.random(hour.size) < 0.01) * rng.exponential(1, hour.size)
            return np.round(50 * (1 + 0.3 * day - 0.2 * weekend) * np.exp(0.2 * drift(40)) * spikes, 2)
        case "count":
            return rng.poisson(20 * (1.05 + day) * (1 - 0.4 * weekend) * np.exp(0.15 * drift(60))).astype(float)
        case "solar":
            return np.round(800 * np.maximum(day, 0) / (1 + np.exp(-1 - drift(30))), 1)
    return np.round(1000 * (1 - 0.3 * (hour % 7 >= 5)) * np.exp(0.1 * drift(30) + 0.04 * drift(1)))


def series(kind: str, data: Path | None, rng: np.random.Generator) -> tuple[Floats, int]:
    """The values, and how many make a day."""
    if data is None:
        return simulated(kind, rng), 1 if kind == "daily" else 24
    y = pd.read_csv(data / "series" / f"{PUBLIC[kind]}.csv")["y"].to_numpy(float)
    size, day = (DAYS, 1) if PUBLIC[kind].endswith("1d") else (HOURS, 24)
    start = rng.integers((y.size - size) // day) * day
    return y[start : start + size], day


def forecasts(y: Floats, day: int, **options: Any) -> Floats:
    """Each row's forecast from the day before."""
    times = pd.date_range("2024-01-01", periods=y.size, freq="D" if day == 1 else "h")
    issued = forecast(pd.DataFrame({"time": times, "y": y}), "y", horizon=day, **options).forecasts
    return np.asarray(issued.drop_duplicates("time").set_index("time")["forecast"].reindex(times))


def ratio(y: Floats, ours: Floats, other: Floats, rows: slice) -> float:
    return float(np.nanmean(np.abs(ours - y)[rows]) / np.nanmean(np.abs(other - y)[rows]))


def faults(data: Path | None, seeds: int) -> None:
    """MAE over that of a run with the same values blank. Every other fault ends just before an issue."""
    found = []
    for kind in PUBLIC:
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            y, day = series(kind, data, rng)
            end = rng.integers(0.6 * y.size // day, 0.8 * y.size // day) * day - seed % 2 * rng.integers(day)
            y, blanks = y[: end + 10 * day], {}
            for name, (spoil, lengths) in FAULTS.items():
                for length in lengths:
                    rows, given = slice(end - length, end), y.copy()
                    if length not in blanks:
                        given[rows] = np.nan
                        blanks[length] = forecasts(given, day)
                    given[rows] = spoil(y[rows], y[rows.start - 1])
                    first = -(-(end + day * (length > 6)) // day) * day
                    week = ratio(y, forecasts(given, day), blanks[length], slice(first, first + 7 * day))
                    found.append({"series": kind, "fault": name, "rows": length, "seed": seed, "ratio": week})
    table = pd.DataFrame(found)
    print(table.pivot_table("ratio", ["fault", "rows"], "series").round(2))
    print("The worst case:", table.loc[table["ratio"].idxmax()].to_dict())


def events(data: Path | None, seeds: int) -> None:
    """MAE over that without guards, in the second and third week after a real change, and from the second on."""
    found = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        load, solar, daily, price = (simulated(kind, rng) for kind in ("load", "solar", "daily", "price"))
        start = 24 * 35 + rng.integers(24)
        later, days = np.arange(HOURS) >= start, np.arange(DAYS)
        cases = {
            "price spikes": price * np.where(later & (rng.random(HOURS) < 0.02), rng.uniform(3, 15, HOURS), 1),
            "holidays": load * np.where(later & (np.arange(HOURS) // 24 % 9 == 0), 0.5, 1),
            "nights at 0": load * np.where(later & (np.arange(HOURS) % 24 < 6), 0, 1),
            "a site that opens": np.where(later, solar, 0.1),
            "a level that triples": load * np.where(later, 3, 1),
            "a daily level that triples": daily * np.where(days >= 300, 3, 1),
            "a lockdown": daily * np.where(days >= 300, 0.1, 1),
            "sparse demand": rng.poisson(3, DAYS) * (rng.random(DAYS) < 0.1).astype(float),
        }
        for name, y in cases.items():
            day, first = (24, start) if y.size == HOURS else (1, 300)
            both, week = (forecasts(y, day), forecasts(y, day, guards=False)), first + 7 * day
            ratios = {
                "two weeks": ratio(y, *both, slice(week, week + 14 * day)),
                "all": ratio(y, *both, slice(week, None)),
            }
            found.append({"event": name} | ratios)
    print(pd.DataFrame(found).groupby("event").agg(["mean", "max"]).round(3))


def main() -> None:
    parts = {part.__name__: part for part in (faults, events)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
