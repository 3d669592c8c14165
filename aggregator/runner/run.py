"""The one runner: it reads an input, resumes and saves the state, and hands the rounds to the sinks."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from aggregator.core.summary import Summary
from aggregator.errors import InputError
from aggregator.output.files import FileSink, Output
from aggregator.output.sinks import Sink
from aggregator.output.summaries import Summaries
from aggregator.runner import complete, live
from aggregator.runner.inputs import Input, open_table
from aggregator.runner.invocation import Invocation, Progress
from aggregator.settings import FileSettings, ReplaySettings
from aggregator.state import epochs, format1
from aggregator.state.job import spelling_of
from streams.sources.base import listing, quoted
from streams.store import Journal, StateFile
from streams.writer import Writer, replacing_folder


class Runner(contextlib.ExitStack):
    """A context manager. A failure inside it leaves the state and the output files as they were."""

    dates_epochs = False
    """Whether `epochs` is to be filled in."""
    epochs: Mapping[int, str] = {}
    """The cause of each of a state's epochs, by the first time that it forecast."""

    def __init__(self, source: Any, settings: FileSettings, *, follow: bool = False) -> None:
        super().__init__()
        self.source, self.settings, self.follow = source, settings, follow
        self.summaries = Summaries(settings.require)
        self.sinks: list[Sink] = [self.summaries]

    def __enter__(self) -> "Runner":
        with contextlib.ExitStack() as stack:
            self._state = stack.enter_context(contextlib.ExitStack())
            state = self.settings.state
            # A new state file is made only once the input has proved readable.
            earlier = self._open_state() if state and Path(state).exists() else None
            self.table = open_table(self.source, self.settings, spelling_of(earlier), follow=self.follow)
            self._journal = earlier or (self._open_state() if state else None)
            self.push(stack.pop_all())
        return self

    def _open_state(self) -> Journal:
        assert self.settings.state
        store = self._state.enter_context(StateFile(self.settings.state, format1.upgrade))
        return store.find("", self.settings.kind) or store.create("", self.settings.kind)

    def write(self, output: Output, inputs: Sequence[str], on_closed_pipe: Callable[[], None] | None = None) -> None:
        """Add an output file. `inputs` are the paths that it must not overwrite."""
        table = self.table
        if table.series and output.is_folder:
            if table.live:
                raise InputError("with many series, a folder for output needs a complete input: give a file")
            draft = self.enter_context(replacing_folder(output.path, inputs))
            self.sinks.append(FileSink(output._replace(path=str(draft)), None))
            return
        writer = self.enter_context(Writer(output.path, inputs=inputs, live=table.live))
        sink = FileSink(output, writer, on_closed_pipe if output.path == "-" else None)
        keeps_order = table.in_order or output.part == "scored" or not isinstance(self.settings, ReplaySettings)
        sink.is_in_order = keeps_order and not table.series
        self.sinks.append(sink)

    def run(self, progress: Progress = lambda share: None) -> Summary:
        """Do every series to the end of the input."""
        table, settings = self.table, self.settings
        if (settings.scheduler or (settings.jobs or 1) > 1) and (table.live or not table.series):
            cause = "live input comes row by row" if table.series else "there is one series"
            table.notes.append(f"{cause}, so this process does it: --jobs and --scheduler share out many")
        run = Invocation(table, Input.of(table, settings), self.sinks, self.summaries, self._journal, progress)
        stored = live.follow(run) if table.live else complete.run(run, self)
        summary = self.summaries.total(run.failed) if table.series else self.summaries.each[""]
        if summary is None:
            name, fault = next(iter(run.failed.items()))
            raise InputError(f"no series could be done. The first, {quoted(name)}: {fault}")
        if table.series:
            summary["borrow"] = run.source.plan.settings.borrows
        if stored and stored.changes:
            summary["notices"] = [stored.notice, *summary.get("notices", ())]
        table.notes += _notes(summary)
        if empty := {join.table.name: join.columns for join in run.source.joins if join.is_empty}:
            summary = {"empty_joins": empty, **summary}
        if stored and self.dates_epochs:
            self.epochs = epochs.by_time(stored.journal, next(iter(stored.steps), ""))
        run.flush()
        self._state.close()  # which commits
        if stored:
            stored.prune()
        return summary


def _notes(summary: Summary) -> Iterator[str]:
    """What a summary holds that the user should not have to look for."""
    yield from summary.get("notices", ())
    for cause, count in summary.get("skipped", {}).items():
        yield f"skipped {count:,} of the rows: {cause}"
    if "series" in summary and (unfinished := summary.get("unfinished")):  # a single series has said so itself
        yield unfinished
    if ended := summary.get("ended"):
        yield f"these series ended long before the others, and have no next forecast: {listing(ended)}"
