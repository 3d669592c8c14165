"""`aggregator state`: look at a state file, and rewind it."""

import json
import sys
from typing import Annotated, Any

import typer

from aggregator.cli.options import Json

MOST_SERIES = 40
State = Annotated[str, typer.Argument(metavar="FILE", help="A state file.")]
state = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Look at a state file, or rewind it.")


@state.command()
def show(file: State, as_json: Json = False) -> None:
    """Show a state's settings, epochs, series, rounds, newest outcome and size."""
    from aggregator.api.states import show_state

    found = show_state(file)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        _draw(found)


@state.command()
def rewind(
    file: State,
    to: Annotated[str, typer.Option(metavar="TIME", help="The last time to keep.")],
    series: Annotated[str | None, typer.Option(metavar="NAME", help="Only this series.")] = None,
) -> None:
    """Go back to before anything later than a time was observed or issued. What is undone is kept as superseded."""
    from aggregator.api.states import rewind_state

    undone = rewind_state(file, to, series=series)
    said = "Rewound to {to}: {superseded_rounds:,} rounds are superseded, and {reopened_rounds:,} are open again."
    print(said.format(**undone))


def _draw(found: dict[str, Any]) -> None:
    from aggregator.cli.terminal import console_on, table

    console = console_on(sys.stdout)
    given = {name: value for name, value in found["settings"].items() if value not in (None, [], {})}
    overview = [
        ["target", found["target"] or ""],
        ["size", f"{found['bytes']:,} bytes"],
        *([name, json.dumps(value, ensure_ascii=False).strip('"')] for name, value in given.items()),
    ]
    epochs = [[str(number), one["release"], one["cause"]] for number, one in enumerate(found["epochs"], 1)]
    series = [
        [name, *(", ".join(cell) if isinstance(cell, list) else str(cell or "") for cell in one.values())]
        for name, one in found["series"].items()
    ]
    header = ["series", "rounds", "open", "superseded", "newest outcome", "last origin", "held"]
    console.print(table([f"state of {found['kind']}", ""], overview), "")
    console.print(table(["epoch", "release", "begun by"], epochs), "")
    console.print(table(header, series[:MOST_SERIES]))
    if len(series) > MOST_SERIES:
        console.print(f"and {len(series) - MOST_SERIES:,} more, which --json lists")
