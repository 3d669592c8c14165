"""Each feature through each interface: `python -m benchmarks.interfaces [FEATURE ...]`.

A cell gives the CPU time of a row, on a small input and on a large one, in steps of river's scaled linear regression.
Start-up and compiling are left out.
"""

import argparse
import contextlib
import io
import json
import tempfile
import uuid
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aggregator import Pipeline, forecast, replay
from aggregator.cli import app
from aggregator.settings import ReplaySettings, RunSettings, flag
from benchmarks.client import cpu_seconds, drive, request, server
from benchmarks.timing import cpu, print_header, print_row, river_step

Options = dict[str, Any]
Interface = Callable[[pd.DataFrame, Options], float]
"""Returns the CPU seconds that these rows take."""

OPTIONS = RunSettings.options() | ReplaySettings.options()
SERIES, LEVELS, LIST = 8, 10, 500
FORECASTING: dict[str, Options] = {
    "day-ahead": {"horizon": 24},
    "horizon-1": {"horizon": 1},
    "every-row": {"horizon": 24, "every": 1},
    "quantiles": {"horizon": 24, "levels": [80], "quantiles": [0.1, 0.5, 0.9]},
    "covariates": {"horizon": 24, "known": ["temperature"], "holidays": "FR"},
    "deadline": {"issue_at": "10:00", "tz": "Europe/Paris"},
    "resampled": {"step": "4h", "resample": "sum"},
    "panel": {"horizon": 24, "series": "series"},
    "hierarchy": {"horizon": 24, "series": "series", "hierarchy": "region"},
}
COMBINING: dict[str, Options] = {
    "log": {},
    "log-intervals": {"levels": [80, 95]},
    "log-blocks": {"block": 24},
    "log-quantiles": {"quantile": "quantile"},
    "log-panel": {"series": "series"},
}


def hourly(rows: int, options: Options, experts: int = 0) -> pd.DataFrame:
    """Simulated rows with the columns that these options need."""
    rng = np.random.default_rng(0)
    hour, part = np.divmod(np.arange(rows), SERIES if "series" in options else LEVELS if "quantile" in options else 1)
    temperature = 10 + 5 * np.sin(hour / 100)
    y = 100 + 20 * np.sin(hour * np.pi / 12) - temperature + rng.normal(0, 3, hour[-1] + 1)[hour]
    columns = {"time": np.datetime_as_string(np.datetime64("2021-01-01T00:00") + 60 * hour, timezone="UTC"), "y": y}
    if "series" in options:
        columns |= {"series": np.char.add("shop", part.astype(str)), "y": y * (1 + part) + rng.normal(size=rows)}
    if "hierarchy" in options:
        columns["region"] = np.where(part % 2, "north", "south")
    if "known" in options:
        columns["temperature"] = temperature
    if "quantile" in options:
        columns["quantile"] = (part + 0.5) / LEVELS
    return pd.DataFrame(columns | {f"e{k}": columns["y"] + rng.normal(0, 1 + k, rows) for k in range(experts)})


def function(job: Callable[..., object], rows: pd.DataFrame, options: Options) -> float:
    return cpu(job, rows, "y", **options)


def command(job: str, folder: Path, rows: pd.DataFrame, options: Options) -> float:
    rows.to_csv(folder / "in.csv", index=False)
    arguments = [job, str(folder / "in.csv"), "--target", "y", "--out", str(folder / "out.csv"), "--json"]
    for name, value in options.items():
        arguments += [flag(name, OPTIONS[name]), ",".join(map(str, np.atleast_1d(value)))]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return cpu(app, arguments, standalone_mode=False)


def callback(rows: pd.DataFrame, options: Options) -> float:
    return cpu(list, map(Pipeline("y", **options), rows.to_dict("records")))


def over_http(port: int, size: int, rows: pd.DataFrame, options: Options) -> float:
    path, records = f"/streams/{uuid.uuid4().hex}", rows.to_dict("records")
    lists = [json.dumps(records[start : start + size]) for start in range(0, len(records), size)]
    drive(port, [[request("PUT", path, json.dumps({"target": "y"} | options))]])
    before = cpu_seconds(port)
    drive(port, [[request("POST", f"{path}/observations", body) for body in lists]])
    return cpu_seconds(port) - before


def table(features: dict[str, Options], interfaces: dict[str, Interface], sizes: Iterable[int], experts: int) -> None:
    print_header(" and ".join(f"{size:,}" for size in sizes) + " rows", *interfaces)
    for name, options in features.items():
        inputs, cells = [hourly(size, options, experts) for size in sizes], []
        for title, interface in interfaces.items():
            if "hierarchy" in options and title.startswith("HTTP"):
                cells.append("")  # the service has no hierarchies
                continue
            interface(inputs[0][:240], options)  # compiles
            steps = [interface(rows, options) / len(rows) / river_step(3000) for rows in inputs]
            cells.append(", ".join(f"{value:.3g}" for value in steps))
        print_row(name, *cells)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=f"any of {', '.join(FORECASTING | COMBINING)}")
    chosen = parser.parse_args().features or [*FORECASTING, *COMBINING]
    print(f"A river step takes {river_step() * 1e6:.1f} µs.\n")
    with tempfile.TemporaryDirectory() as folder:
        if features := {name: FORECASTING[name] for name in chosen if name in FORECASTING}:
            with server("-m", "aggregator", "serve", "--port", "0", "--db", f"{folder}/db") as port:
                interfaces: dict[str, Interface] = {
                    "`forecast`": partial(function, forecast),
                    "`run`": partial(command, "run", Path(folder)),
                    "`Pipeline`": callback,
                    "HTTP lists": partial(over_http, port, LIST),
                    "HTTP rows": partial(over_http, port, 1),
                }
                table(features, interfaces, (400, 2000), experts=0)
        if features := {name: COMBINING[name] for name in chosen if name in COMBINING}:
            interfaces = {
                "`replay`": partial(function, replay),
                "The command": partial(command, "replay", Path(folder)),
            }
            table(features, interfaces, (2000, 200_000), experts=10)


if __name__ == "__main__":
    main()
