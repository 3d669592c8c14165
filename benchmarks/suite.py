"""Forecasting 16 long series and 10 panels, as a share of Chronos-2's error: `python -m benchmarks.suite --data DIR`.

DIR holds tasks.csv, with each task's options and quoted baselines, series/NAME.csv and panels/NAME.parquet. The
defaults were chosen on one half of the tasks, so the halves are reported apart. See docs/benchmarks.md.
"""

import argparse
import ast
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aggregator import forecast

TUNED = {
    *("nyc_taxi_30min", "office_temperature_1h", "building_1h", "germany_solar_1d", "wiki_views_1d"),
    *("vic_elec_30min", "france_load_1h", "bike_dc_1h"),
    *("m3_monthly", "m3_yearly", "m4_weekly", "jewelry", "orange_juice"),
}
DECILES = {
    **{"lo_80": 0.1, "lo_60": 0.2, "lo_40": 0.3, "lo_20": 0.4, "forecast": 0.5},
    **{"hi_20": 0.6, "hi_40": 0.7, "hi_60": 0.8, "hi_80": 0.9},
}
"""The columns that stand for the nine deciles."""


class Problem(NamedTuple):
    rows: pd.DataFrame
    """The input."""
    truth: pd.DataFrame
    """The scored rows: their keys, `y`, and the `scale` that divides their errors."""


def tasks(data: Path) -> pd.DataFrame:
    table = pd.read_csv(data / "tasks.csv").fillna({"known": ""})
    return table.assign(half=np.where(table["name"].isin(TUNED), "tuned", "checked"))


def long_series(data: Path, task: Any) -> Problem:
    rows = pd.read_csv(data / "series" / f"{task.name}.csv")[: int(task.end)]
    truth = rows[int(task.first) :].dropna(subset="y")
    return Problem(rows, pd.DataFrame({"time": pd.to_datetime(truth["time"], utc=True), "y": truth["y"], "scale": 1.0}))


def panel(data: Path, task: Any, sample: int | None = None) -> Problem:
    """Each series' last outcomes are withheld. The scale is MASE's: its mean absolute change across a season before."""
    rows = pd.read_parquet(data / "panels" / f"{task.name}.parquet").astype({"unique_id": str, "y": float})
    rows = rows[["unique_id", "ds", "y", *task.known.split()]]
    if sample:
        rows = rows[rows["unique_id"].isin(rows["unique_id"].drop_duplicates().sample(frac=1, random_state=0)[:sample])]
    withheld = rows.groupby("unique_id").cumcount(ascending=False) < task.horizon
    given = rows.assign(y=rows["y"].mask(withheld))
    changes = given.groupby("unique_id")["y"].diff(int(task.season)).abs()
    truth = rows.assign(scale=changes.groupby(rows["unique_id"]).transform("mean"))[withheld]
    truth = truth.assign(series=truth["unique_id"], time=pd.to_datetime(truth["ds"], utc=True))
    return Problem(given, truth.loc[truth["y"].notna() & (truth["scale"] > 0), ["series", "time", "y", "scale"]])


def score(data: Path, task: Any, sample: int | None = None, **options: Any) -> dict[str, float]:
    """The point error, the quantile loss where `levels` give the deciles, and the CPU seconds."""
    rows, truth = panel(data, task, sample) if task.kind == "panel" else long_series(data, task)
    options = {"horizon": int(task.horizon), "known": task.known.split(), "loss": "absolute"} | options
    started = time.process_time()
    result = forecast(rows, "y", **options)
    seconds = time.process_time() - started
    issued = result.next if task.kind == "panel" else result.forecasts
    issued = issued.assign(time=pd.to_datetime(issued["time"], utc=True))
    scored = truth.merge(issued, "left", on=[key for key in ("series", "time") if key in truth])

    def mean(losses: Any) -> float:
        """Each series counts alike, and a missing forecast spoils the score."""
        by_series = (losses / scored["scale"]).groupby(scored.get("series", np.zeros(len(scored))))
        return float(by_series.mean().mean()) if losses.notna().all() else np.nan

    scores = {"point": mean((scored["y"] - scored["forecast"]).abs()), "cpu": seconds}
    if DECILES.keys() <= {*scored}:
        misses = [(scored["y"] - scored[column], tau) for column, tau in DECILES.items()]
        scores["quantile"] = 2 * float(
            np.mean([mean(np.maximum(tau * miss, (tau - 1) * miss)) for miss, tau in misses])
        )
    return scores


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("names", nargs="*", metavar="TASK", help="a task's name, or its start; all by default")
    parser.add_argument("--kind", choices=["series", "panel"])
    parser.add_argument("--half", choices=["tuned", "checked"])
    parser.add_argument("--sample", type=int, metavar="N", help="N series of each panel; the baselines are of all")
    parser.add_argument("--quantiles", action="store_true", help="also score the nine deciles")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="NAME=VALUE", help="for forecast()")
    arguments = parser.parse_args()
    chosen = tasks(arguments.data)
    chosen = chosen[chosen["name"].str.startswith(tuple(arguments.names) or "")]
    for column in "kind", "half":
        chosen = chosen[chosen[column] == wanted] if (wanted := getattr(arguments, column)) else chosen
    if chosen.empty:
        parser.error("no task is chosen")
    options = ({"levels": (20, 40, 60, 80)} if arguments.quantiles else {}) | dict(arguments.set)

    forecast(Path(__file__).parents[1] / "examples/demand.csv", loss="absolute")  # loads the compiled code
    shares = []
    for task in chosen.itertuples():
        scores = score(arguments.data, task, arguments.sample, **options)
        shares.append({name: value / getattr(task, f"chronos2_{name}") for name, value in scores.items()})
        cells = (f"{name} {value:9.5g} ({shares[-1][name]:.3f})" for name, value in scores.items())
        print(f"{task.name:25} {task.half:8}", *cells, sep="  ", flush=True)
    logs = pd.DataFrame(shares, chosen.index).map(np.log)
    print("\nGeometric means of the shares of Chronos-2's, whose CPU time is quoted from another run:")
    for keys in [chosen["kind"], chosen["half"]], [chosen["kind"]]:
        print(logs.groupby(keys).agg(lambda column: np.exp(column.mean(skipna=False))).round(3))


if __name__ == "__main__":
    main()
