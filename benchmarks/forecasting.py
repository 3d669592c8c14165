"""The default pool's cost: `python -m benchmarks.forecasting --data DIR [cost overhead memory]`.

DIR holds series/vic_elec_30min.csv. CPU times leave out the first compilation.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, preprocessing, time_series, tree

from aggregator import Pipeline, forecast
from benchmarks import timing
from benchmarks.timing import cpu, river_step

VICTORIA, KNOWN = "vic_elec_30min.csv", "temperature,holiday"


def run(*arguments: object) -> timing.Cost:
    return timing.cost(*timing.AGGREGATOR, "run", *arguments)


def cost(data: Path) -> None:
    frame = pd.read_csv(data / VICTORIA)
    options: dict[str, Any] = {"target": "y", "known": KNOWN.split(",")}

    def callback(rows: pd.DataFrame, **schedule: Any) -> None:
        pipe = Pipeline(time="time", **options, **schedule)
        for row in rows.to_dict("records"):
            pipe(row)  # type: ignore[arg-type]

    def report(label: str, seconds: float, rows: int, every: int) -> None:
        each = seconds / rows
        costs = f"{each * 1e6:5.0f} µs a row", f"{each * every * 1e3:.2f} ms an origin"
        print(f"{label:24}", *costs, f"{each / river_step():.0f}× river", sep="   ")

    forecast(frame[:20_000], horizon=48, **options)
    with tempfile.TemporaryDirectory() as folder:
        seconds = run(data / VICTORIA, "--known", KNOWN, "--loss", "absolute", "--ledger", f"{folder}/l.csv").cpu
    report("the whole command", seconds, len(frame), 48)
    rows = frame[:10_000]
    for horizon, every in (48, 48), (1, 1), (48, 1):
        seconds = cpu(forecast, rows, horizon=horizon, every=every, **options)
        report(f"horizon {horizon}, every {every}", seconds, len(rows), every)
    for horizon in 48, 1:
        report(f"callback, horizon {horizon}", cpu(callback, rows, horizon=horizon), len(rows), horizon)


def river_models() -> dict[str, Any]:
    return {
        "holtwinters": time_series.HoltWinters(0.3, 0.01, 0.2, 48),
        "linear": preprocessing.StandardScaler() | linear_model.LinearRegression(),
        "tree": tree.HoeffdingTreeRegressor(leaf_prediction="mean", max_depth=8),
    }


def bare_loop(frame: pd.DataFrame, horizon: int) -> None:
    """What a user would write for the same half-hourly features and models, without combining them."""
    y, moments = frame["y"].tolist(), pd.to_datetime(frame["time"]).dt.to_pydatetime().tolist()
    forecaster, *regressors = river_models().values()
    for t in range(96):
        forecaster.learn_one(y[t])
    for first in range(96, len(y) - horizon + 1, horizon):
        shared, rows = {"last": y[first - 1], "season_mean": sum(y[first - 48 : first]) / 48}, []
        for t in range(first, first + horizon):
            weeks, moment = y[max(t - 2016, t % 336) : t : 336] or [y[t - 48]], moments[t]
            trimmed = (sum(weeks) - 0.75 * (min(weeks) + max(weeks))) / (len(weeks) - 1.5)
            lags = {"season_1": y[t - 48], "season_2": y[t - 96], "long_season_1": weeks[-1], "usual": trimmed}
            dates = {"hour": moment.hour + moment.minute / 60, "weekday": moment.weekday()}
            rows.append(
                shared | lags | dates | {"lead": t - first + 1, "year_fraction": moment.timestamp() / 31_557_600 % 1}
            )
        forecaster.forecast(horizon)
        for model in regressors:
            for row in rows:
                model.predict_one(row)
        for t, row in enumerate(rows, first):
            forecaster.learn_one(y[t])
            for model in regressors:
                model.learn_one(row, y[t])


def overhead(data: Path) -> None:
    frame = pd.read_csv(data / VICTORIA, usecols=["time", "y"], nrows=20_000)
    for horizon in 48, 1:
        options: dict[str, Any] = {"horizon": horizon, "experts": river_models(), "default_experts": False}
        pairs = [(cpu(bare_loop, frame, horizon), cpu(forecast, frame, **options)) for _ in range(3)]
        bare, ours = np.min(pairs, axis=0) / len(frame) * 1e6
        print(f"horizon {horizon}: a bare river loop takes {bare:.0f} µs a row, and we add {ours - bare:.0f}")


def memory(data: Path) -> None:
    source = pd.read_csv(data / VICTORIA)
    with tempfile.TemporaryDirectory() as folder:
        for rows in 50_000, 200_000:
            frame = source.iloc[np.arange(rows) % (len(source) // 336 * 336)]
            path = Path(folder, "series.csv")
            frame.assign(time=pd.date_range("1990", periods=rows, freq="30min")).to_csv(path, index=False)
            peak = run(path, "--known", KNOWN, "--out", Path(folder, f"{rows}.csv")).megabytes
            print(f"{rows:,} rows: {peak:.0f} MB at the peak")


def main() -> None:
    parts = {part.__name__: part for part in (cost, overhead, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.data.resolve() / "series")


if __name__ == "__main__":
    main()
