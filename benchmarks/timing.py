"""What a function or a command costs, and the yardsticks that costs are measured in."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from river import linear_model, preprocessing

AGGREGATOR = sys.executable, "-m", "aggregator"
ROOT = Path(__file__).parents[1]

# A child's peak memory starts at its parent's, so a small process launches the command.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def cost(*command: object, repeats: int = 1, **environment: str) -> Cost:
    """Of a command's quickest run, with the processes that it starts."""
    metered, costs = [sys.executable, "-c", _METER, *map(str, command)], []
    for _ in range(repeats):
        done = subprocess.run(metered, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        costs.append(Cost(*map(float, done.stdout.split())))
    return min(costs)


def cpu(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def river_step(rows: int = 10_000) -> float:
    """The CPU seconds of one predict and learn of river's scaled linear regression on 12 features."""
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    table = np.random.default_rng(0).normal(size=(rows, 12)).tolist()
    records = [dict(zip("abcdefghijkl", row, strict=True)) for row in table]

    def work() -> None:
        for record in records:
            model.predict_one(record)
            model.learn_one(record, record["a"])

    return cpu(work) / rows


def print_header(*titles: str) -> None:
    """Begin a Markdown table."""
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
