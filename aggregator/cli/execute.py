"""Carry out `run` or `replay` from the command line: files, signals, progress and the summary."""

import contextlib
import json
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from aggregator.cli import compiling
from aggregator.cli.common import check_distinct, say
from aggregator.cli.stopping import Stopper, discard_stdout
from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.kinds import listed
from aggregator.output import columns
from aggregator.output.files import Output
from aggregator.output.scores import score_columns
from aggregator.progress import progress_bar
from aggregator.runner.run import Runner
from aggregator.settings import FileSettings, ReplaySettings, RunSettings
from streams.table import Table
from streams.writer import Writer, replacing

_SHAPES = {
    "--out": ("issued", columns.out),
    "--ledger": ("scored", columns.ledger),
    "--explain": ("issued", columns.explanation),
    "--totals": ("issued", columns.totals),
}


def execute(file: str, settings: FileSettings, outputs: dict[str, str | None], *, as_json: bool, follow: bool) -> None:
    if outputs["--totals"] and isinstance(settings, ReplaySettings):
        raise InputError(columns.LOG_TOTALS)
    if outputs["--out"] is None and not (as_json or sys.stdout.isatty() or "-" in outputs.values()):
        outputs["--out"] = "-"
    state = settings.state and str(settings.state)
    check_distinct(outputs | {"--json": "-" if as_json else None, "--state": state or None})
    check_distinct({"FILE": file, "--state": state or None})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        compiling.shown("note: compiling for this machine, once; later runs start at once"),
        Runner(file, settings, follow=follow) as runner,
        _progress(runner.table) as progress,
    ):
        inputs = [file, *_other_inputs(settings)]
        scores = outputs["--scores"] and runner.enter_context(Writer(outputs["--scores"], inputs=inputs))
        summary = _run(runner, outputs, inputs, progress)
        if scores:
            scores.write(score_columns(summary))
    if as_json:
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        from aggregator.cli.summary import show

        show(dict(summary), sys.stderr if "-" in outputs.values() else sys.stdout)


def _run(runner: Runner, outputs: dict[str, str | None], inputs: list[str], progress: Callable[..., None]) -> Summary:
    """Attach the outputs to the runner, and run it."""
    table, stopper = runner.table, Stopper(runner.table)

    def on_closed_pipe() -> None:
        discard_stdout()
        has_other_work = runner.settings.state or any(path not in (None, "-") for path in outputs.values())
        if table.live or not has_other_work:
            stopper.stop()

    for option, (part, shape) in _SHAPES.items():
        if path := outputs[option]:
            runner.write(Output(path, part, shape), inputs, on_closed_pipe)
    if not (report := outputs["--report"]):
        return runner.run(progress)
    from aggregator.report.sink import Reporter

    page = runner.enter_context(replacing(report, inputs))
    reporter = Reporter()
    runner.sinks.append(reporter)
    runner.summaries.compares = not (table.live or table.series)
    runner.dates_epochs = True
    summary = runner.run(progress)
    title = f"Forecasts of {summary['target']} in {Path(table.name).name}"
    page.write(reporter.page({**summary, "epochs": runner.epochs}, title).encode())
    return summary


def _other_inputs(settings: FileSettings) -> list[str]:
    """The files that no output may overwrite."""
    paths = [*listed(settings.join), settings.state]
    if isinstance(settings, RunSettings):
        paths += [spec.rpartition(":")[0] for spec in listed(settings.experts)]
    if isinstance(settings, ReplaySettings):
        paths.append(settings.outcomes)
    return [str(path) for path in paths if path]


@contextlib.contextmanager
def _progress(table: Table) -> Iterator[Callable[..., None]]:
    """Gives a function that says the reader's new notes, and moves the progress bar."""
    said = 0

    def move(share: float | None = None) -> None:
        nonlocal said
        say(*table.notes[said:])
        said = len(table.notes)
        bar((table.progress() or 0) if share is None else share)

    with progress_bar("Forecasting", 1, shown=not table.live) as bar:
        try:
            yield move
        finally:
            move(1)
