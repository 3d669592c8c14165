"""`aggregator demo` and `aggregator example`: the data that ships with the package, and the main job on it."""

import os
from pathlib import Path
from typing import Annotated

import typer

from aggregator.cli.jobs import Report, run


def demo(
    out: Annotated[str | None, typer.Option("--out", metavar="FILE", help="Write the forecasts here.")] = None,
    report: Report = None,
) -> None:
    """Forecast the next day of England and Wales' electricity demand in summer 2000. Needs no file."""
    run(file=str(_demand()), levels="80,95", out=out or os.devnull, report=report)


def example() -> None:
    """Print the demo's data as CSV: England and Wales' half-hourly demand in MW, from Taylor (2003)."""
    print(_demand().read_text(encoding="utf-8"), end="")


def _demand() -> Path:
    package = Path(__file__).parents[1]
    examples = package / "examples" if (package / "examples").is_dir() else package.parent / "examples"
    return examples / "demand.csv"
