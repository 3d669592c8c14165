"""What many series cost, and what borrowing gains: `python -m benchmarks.scaling rows|jobs|memory|state|borrowing`."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from aggregator import replay
from benchmarks import timing

EXPERTS = 10


def cost(*arguments: object) -> timing.Cost:
    return timing.cost(*timing.AGGREGATOR, *arguments, "--json")


def start_up(*arguments: object) -> float:
    """The CPU seconds of a command on a tiny input, once it has been compiled."""
    return min(cost(*arguments).cpu for _ in range(2))


def write_panel(path: Path, series: int, rounds: int, experts: int, *, interleaved: bool = True) -> Path:
    """Hourly rows with a daily shape. One series gets no column of names."""
    rng, writer = np.random.default_rng(0), None
    names = pa.array([f"m{i:07}" for i in range(series)])
    for start in range(0, series * rounds, 250_000):
        rows = np.arange(start, min(start + 250_000, series * rounds))
        step, code = np.divmod(rows, series) if interleaved else np.divmod(rows, rounds)[::-1]
        y = 10 + 3 * np.sin(step * np.pi / 12 + code) + rng.normal(size=rows.size)
        columns = {"time": np.datetime64("2020-01-01T00", "s") + step * 3600, "y": y}
        columns |= {"series": names.take(code)} if series > 1 else {}
        table = pa.table(columns | {f"e{k}": y + rng.normal(0, 1 + k / 4, rows.size) for k in range(experts)})
        writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=["series"])
        writer.write_table(table)
    assert writer
    writer.close()
    return path


def rows(folder: Path, series: int) -> None:
    options = "--rule", "auto", "--block", 1, "--out", folder / "out.parquet"
    fixed = start_up("replay", write_panel(folder / "log.parquet", 2, 100, EXPERTS), *options)
    for name, count in ("one series", 1), ("interleaved", series), ("grouped", series):
        rounds = 1000 * series // count
        log = write_panel(folder / "log.parquet", count, rounds, EXPERTS, interleaved=name != "grouped")
        found = cost("replay", log, *options)
        print(
            f"{name:12} {(found.cpu - fixed) / series * 1000:.2f} µs of CPU a row, {found.megabytes:.0f} MB", flush=True
        )


def jobs(folder: Path, series: int) -> None:
    hours, options = 24 * 28, ("--out", folder / "out.parquet")
    cost("run", write_panel(folder / "meters.parquet", 2, hours, 0), *options)  # compiles
    path = write_panel(folder / "meters.parquet", series, hours, 0)
    one, two = (cost("run", path, *options, "--jobs", count) for count in (1, 2))
    for name, found in ("--jobs 1", one), ("--jobs 2", two):
        print(f"{name}: {found.wall:.1f} s, {found.cpu:.1f} s of CPU, {found.cpu / series * 1000:.0f} ms a series")
    print(f"{one.wall / two.wall:.2f} times as fast, with a load of {os.getloadavg()[0]:.1f} on the machine")


def memory(folder: Path, series: int) -> None:
    for count, rounds in (series, 8000), (series, 32_000), (16 * series, 500):
        log = write_panel(folder / "log.parquet", count, rounds, EXPERTS)
        found = cost("replay", log, "--out", folder / "out.parquet")
        print(f"{count:,} series × {rounds:,} rounds: {found.megabytes:.0f} MB", flush=True)


def state(folder: Path, series: int) -> None:
    """Four weeks of hours, and then one more day."""
    hours, options = 24 * 28, ("--state", folder / "state.db")
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    meters = pd.read_parquet(write_panel(folder / "meters.parquet", series, hours + 24, 0))
    fixed = start_up("run", write_panel(folder / "tiny.parquet", 2, 48, 0))
    for name, part in ("four weeks", meters[: series * hours]), ("the next day", meters[series * hours :]):
        part.to_parquet(folder / "part.parquet")
        cpu = cost("run", folder / "part.parquet", *options).cpu - fixed
        size = (folder / "state.db").stat().st_size
        print(f"{name}: {cpu / series * 1000:.0f} ms of CPU and {size / series / 1000:.0f} kB of state a series")


def simulated(seed: int, shared: float, own: float) -> pd.DataFrame:
    """30 series of 50 weeks. The log of an expert's error has a part that all series share, and one for each."""
    rng = np.random.default_rng(seed)
    spread = np.exp(shared * rng.normal(size=EXPERTS) + own * rng.normal(size=(30, EXPERTS)))
    level = 20 + np.cumsum(rng.normal(0, 0.5, (50, 30)), axis=0)
    forecasts = level[..., None] + spread * rng.standard_t(4, (50, 30, EXPERTS))
    index = pd.MultiIndex.from_product(
        [pd.date_range("2020", periods=50, freq="W"), range(30)], names=["time", "series"]
    )
    frame = pd.DataFrame(forecasts.reshape(-1, EXPERTS), index).add_prefix("e")
    return frame.assign(y=(level + rng.standard_t(5, level.shape)).ravel()).reset_index()


def panels(data: Path | None) -> Iterator[tuple[str, list[pd.DataFrame]]]:
    for name, shares in {"skill shared": (0.5, 0.15), "half shared": (0.3, 0.3), "not shared": (0, 0.5)}.items():
        yield f"simulated, {name}", [simulated(seed, *shares) for seed in range(8)]
    for name in ("epf_de_price_1h", "epf_pjm_price_1h") if data else ():
        log = pd.read_csv(f"{data}/logs/{name}.csv", parse_dates=["time"]).filter(regex="^(?!.*Ensemble)")
        log = log.assign(series=log["time"].dt.hour, time=log["time"].dt.floor("D"))
        yield f"{name}, hours as series", [log[start : start + 1200] for start in range(0, len(log) - 1200, 1200)]


def errors(log: pd.DataFrame, **options: object) -> pd.Series:
    """The mean absolute error at each time."""
    found = replay(log, loss="absolute", **options).forecasts  # type: ignore[arg-type]
    return (found["forecast"] - found["y"]).abs().groupby(found["time"].to_numpy()).mean()


def difference(ours: pd.Series, theirs: pd.Series) -> str:
    """With a Newey–West standard error over times, of 4 lags."""
    gaps = ours.to_numpy() - theirs.to_numpy()
    centred = gaps - gaps.mean()
    variance = centred @ centred + 2 * sum((1 - lag / 5) * centred[lag:] @ centred[:-lag] for lag in range(1, 5))
    return f"{ours.mean():.4g} against {theirs.mean():.4g}: {gaps.mean():+.3g} ± {variance**0.5 / gaps.size:.2g}"


def borrowing(data: Path | None) -> None:
    for name, logs in panels(data):
        together, alone = (pd.concat([errors(log, borrow=borrow) for log in logs]) for borrow in (True, False))
        print(f"{name:36} {difference(together, alone)}", flush=True)
    if data:
        log = pd.read_csv(data / "logs/flusight_states_panel_1w.csv", dtype={"series": str})
        official = (log.pop("Flusight-ensemble") - log["y"]).abs().groupby(log["time"]).mean()
        ours, rivals = errors(log), {"alone": errors(log, borrow=False), "the median": errors(log, rule="median")}
        for name, theirs in (rivals | {"the CDC": official}).items():
            print(f"{'flusight_states_panel_1w, ' + name:36} {difference(ours, theirs)}")


def main() -> None:
    measures = {"rows": (rows, 2000), "jobs": (jobs, 200), "memory": (memory, 125), "state": (state, 100)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=[*measures, "borrowing"])
    parser.add_argument("--series", type=int, help="how many series to make")
    parser.add_argument("--data", type=Path, help="the folder of real data, for borrowing")
    arguments = parser.parse_args()
    if arguments.what == "borrowing":
        borrowing(arguments.data)
        return
    measure, series = measures[arguments.what]
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), arguments.series or series)


if __name__ == "__main__":
    main()
