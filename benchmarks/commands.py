"""Whole commands beside bare processes: start-up, a long log, resuming, and the first run's compilation."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.reading import write_log
from benchmarks.timing import AGGREGATOR, Cost, cost, print_header, print_row


def show(command: str, spent: Cost, beside: str = "") -> None:
    print_row(command, f"{spent.wall:.2f}", f"{spent.megabytes:.0f}", beside)


def replaying(folder: Path, rows: int) -> None:
    log = folder / "log.csv"
    peers = {200: "import numba, pandas", rows: "import numba, pandas; pandas.read_csv(LOG)", 4 * rows: ""}
    for count, peer in peers.items():
        write_log(log, count)
        ours, beside = cost(*AGGREGATOR, "replay", log, "--rule", "mlpol", "--json", repeats=3 if peer else 1), ""
        if peer:
            theirs = cost(sys.executable, "-c", peer.replace("LOG", repr(str(log))), repeats=3)
            beside = f"{ours.wall / theirs.wall:.2f} times `{peer}`"
        show(f"`replay --rule mlpol --json`, {count:,} rows", ours, beside)


def running(folder: Path) -> None:
    hours = np.arange(24 * (3 * 365 + 1))
    y = 500 + 80 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 9, hours.size)
    frame = pd.DataFrame({"time": pd.date_range("2021-01-01", periods=hours.size, freq="h"), "y": y})
    tiny, years, grown = (folder / f"{name}.csv" for name in ("tiny", "years", "grown"))
    for path, rows in (tiny, frame[:48]), (years, frame[:-24]), (grown, frame):
        rows.to_csv(path, index=False)
    run, cache = (*AGGREGATOR, "run", "--out", folder / "out.csv"), {"XDG_CACHE_HOME": str(folder)}
    short = cost(*run, tiny, repeats=3)
    show("`run` on two days of hours", short)
    first = cost(*run, tiny, NUMBA_CACHE_DIR=str(folder / "numba"))
    show("The same, with nothing compiled yet", first, f"{first.wall / short.wall:.1f} times that")
    cost(*run, years)  # a longer history has more to compile
    show("`run --state` on three years of hours", cost(*run, years, "--state", folder / "a.db", **cache))
    shutil.copy(folder / "a.db", folder / "b.db")
    resumed = min(cost(*run, grown, "--state", folder / name, **cache) for name in ("a.db", "b.db"))
    show("Resuming that with one new day", resumed, f"{resumed.wall / short.wall:.2f} times the run on two days")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print_header("Command", "Seconds", "MB", "Beside")
    show("`--help`", cost(*AGGREGATOR, "--help", repeats=3))
    with tempfile.TemporaryDirectory() as folder:
        replaying(Path(folder), rows)
        running(Path(folder))


if __name__ == "__main__":
    main()
