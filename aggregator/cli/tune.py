"""`aggregator tune`: find an expert's numeric settings on the past, and score them on later data."""

import dataclasses
import json
import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aggregator.cli.common import say
from aggregator.cli.options import READING, File, Json, taking
from aggregator.cli.search import Budget, Method, Seed
from aggregator.errors import InputError
from aggregator.progress import progress_bar
from aggregator.settings import RunSettings

if TYPE_CHECKING:
    from aggregator.portfolio.tuning.settings import Tunable
    from aggregator.portfolio.tuning.tune import Tuned


@taking(RunSettings, [*READING, "horizon", "every", "known", "holidays", "issue_at", "delay", "loss", "guards"])
def tune(
    file: File,
    expert: Annotated[
        str, typer.Option(metavar="SPEC", help="A family, such as kalman or holtwinters:beta=0, or file.py:name.")
    ] = "holtwinters",
    ranges: Annotated[
        list[str] | None, typer.Option("--range", metavar="NAME=LOW:HIGH", help="Tune only these settings; repeatable.")
    ] = None,
    holdout: Annotated[float, typer.Option(metavar="SHARE", help="The last part, kept for scoring.")] = 0.25,
    method: Method = "nopa",
    budget: Budget = 600,
    seed: Seed = 0,
    as_json: Json = False,
    **given: Any,
) -> None:
    """Tune an expert's numeric settings, and print the --expert value for `run`."""
    from aggregator.portfolio.tuning import tune as tuning
    from aggregator.portfolio.tuning.backtest import Backtest
    from aggregator.portfolio.tuning.settings import tunable
    from aggregator.runner.inputs import reading_of
    from streams.reader import read

    settings = RunSettings(**given)
    model = tunable(expert, dict(map(_limits, ranges or ())))
    table = read(file, reading_of(settings))
    backtest = Backtest(table, settings)
    say(*table.notes, backtest.schedule.describe())
    if backtest.doubted:
        say(f"the guards set aside {backtest.doubted:,} of the outcomes: --no-guards keeps them")
    with progress_bar("Tuning", budget) as progress:
        found = tuning.tune(
            backtest, model, holdout=holdout, budget=budget, method=method, seed=seed, progress=progress
        )

    spec, definition = model.spec(found.settings), model.definition(found.settings)
    if as_json:
        facts = {"expert": spec, "definition": definition, "loss": str(backtest.loss), **dataclasses.asdict(found)}
        print(json.dumps(facts, indent=2))
        return
    _show(model, found, str(backtest.loss))
    if definition:
        print(f"Add this line to the file:\n\n    {definition}\n", file=sys.stderr)
    print(f"--expert {shlex.quote(spec)}")


def _limits(text: str) -> tuple[str, tuple[float, float]]:
    name, _, numbers = text.partition("=")
    try:
        low, high = map(float, numbers.split(":"))
    except ValueError:
        raise InputError(f"--range takes NAME=LOW:HIGH, such as alpha=0.01:0.5, not {text!r}") from None
    return name.strip(), (low, high)


def _show(model: "Tunable", found: "Tuned", loss: str) -> None:
    from aggregator.cli.terminal import console_on, table
    from aggregator.output.numbers import number

    rows = [[name, f"{span.start:g}", f"{found.settings[name]:g}", ""] for name, span in model.ranges.items()]
    for label, part in (("tuned on", found.past), ("later", found.later)):
        change = f"{part.tuned / part.untuned - 1:+.1%}" if part.untuned else ""
        rows.append([f"{label}, {part.start} to {part.end}", number(part.untuned), number(part.tuned), change])
    console = console_on(sys.stderr)
    console.print(table([f"Settings and mean {loss} loss", "Untuned", "Tuned", "Change"], rows), "")
    if not found.improved:
        console.print("No settings found did better over the whole past, so the untuned ones are kept.\n")
    elif found.later.tuned > found.later.untuned:
        console.print("The tuned settings did worse on later data: the series may have changed.\n")
    if found.later.absent:
        console.print(
            f"The tuned expert missed {found.later.absent:,} later forecasts, scored as the untuned's worst.\n"
        )
