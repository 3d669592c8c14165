"""Seeded logs of many series for the tests."""

import numpy as np
import pandas as pd

NAMES = "01", "1", "north", "south"
EXPERTS = ["a", "b", "c"]


def panel(rounds=30, names=NAMES, seed=0):
    """Daily rows, interleaved. The series differ in scale, and in each of them `a` is best and `c` is worst."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=rounds), names], names=["time", "series"])
    scale = np.tile(10.0 ** (np.arange(len(names)) % 4), rounds)
    y = scale * (20 + rng.normal(size=scale.size))
    forecasts = {name: y + scale * rng.normal(0, 2**k, y.size) for k, name in enumerate(EXPERTS)}
    return pd.DataFrame({"y": y, **forecasts}, index).round(4).reset_index()


def read(path):
    """Exact to the last digit, which the parser of pandas 2 is only on request."""
    exactly = {"float_precision": "round_trip"} if pd.__version__.startswith("2.") else {}
    return pd.read_csv(path, dtype={"series": str}, **exactly)


def by_series(frame):
    return frame.sort_values("series", kind="stable").reset_index(drop=True)


def hub(horizons=(1, 2)):
    """Model output with quantiles, a mean and a pmf; and the target data as a time series."""
    rng, weeks = np.random.default_rng(0), pd.date_range("2024-01-06", periods=12, freq="7D")
    truth = pd.MultiIndex.from_product([weeks, ["01", "US"]], names=["target_end_date", "location"]).to_frame(False)
    truth = truth.assign(target="inc hosp", observation=rng.integers(90, 110, len(truth)))
    types = [("quantile", "0.25"), ("quantile", "0.5"), ("quantile", "0.75"), ("mean", "NA"), ("pmf", "large")]
    rows = [
        (model, weeks[i], "inc hosp", h, location, weeks[i + h], kind, label, 95 + 5 * k + rng.normal())
        for model in ("team-a", "team-b")
        for i in range(1, 9)
        for h in horizons
        for location in ("01", "US")
        for k, (kind, label) in enumerate(types)
    ]
    names = "model_id reference_date target horizon location target_end_date output_type output_type_id value"
    return pd.DataFrame(rows, columns=names.split()), truth
