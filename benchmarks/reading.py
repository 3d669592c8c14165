"""Time the reader beside `pandas.read_csv`, and show that its memory does not grow with the file."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import cost, cpu, print_header, print_row
from streams.reader import read
from streams.time.clock import MINUTE, Clock, Span
from streams.writer import Writer

BATCH = 50_000
READ = "import sys, streams.reader\nfor _ in streams.reader.read(sys.argv[1]).batches(): pass"


def write_log(path: Path, rows: int) -> None:
    random, clock = np.random.default_rng(0), Clock(Span(MINUTE))
    with Writer(path) as writer:
        for start in range(0, rows, BATCH):
            size = min(BATCH, rows - start)
            numbers = {name: random.normal(100, 10, size).round(3) for name in "yabcdefghij"}
            writer.write({"time": clock.format(np.arange(start, start + size) * MINUTE), **numbers})


def read_all(path: Path) -> None:
    for _ in read(path).batches():
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    tasks: dict[str, Callable[[Path], object]] = {"The scan": read, "Both passes": read_all, "pandas": pd.read_csv}
    with tempfile.TemporaryDirectory() as folder:
        log, peaks = Path(folder, "log.csv"), []
        for count in 4 * rows, rows:
            write_log(log, count)
            peaks.append(f"{cost(sys.executable, '-c', READ, log).megabytes:.0f} MB on {count:,} rows")
        best = np.min([[cpu(task, log) for task in tasks.values()] for _ in range(5)], axis=0)
    print_header(f"{rows:,} rows", "CPU seconds", "Of `pandas.read_csv`")
    for name, seconds in zip(tasks, best, strict=True):
        print_row(name, f"{seconds:.2f}", f"{seconds / best[-1]:.2f}")
    print(f"\nThe reading process peaks at {' and '.join(peaks)}.")


if __name__ == "__main__":
    main()
