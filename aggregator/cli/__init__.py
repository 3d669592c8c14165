"""The `aggregator` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import sys
import traceback

import typer

from aggregator.cli.demo import demo, example
from aggregator.cli.inspect import inspect
from aggregator.cli.jobs import JobCommand, replay, run
from aggregator.cli.search import search
from aggregator.cli.serve import serve
from aggregator.cli.state import state
from aggregator.cli.tune import tune
from aggregator.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command(cls=JobCommand)(run)
app.command(cls=JobCommand)(replay)
app.command()(inspect)
app.command()(serve)
app.command()(demo)
app.command()(example)
app.command()(tune)
app.add_typer(state, name="state")
app.add_typer(search, name="search")


@app.callback()
def overview() -> None:
    """One forecast that tracks the best of many, learned round by round, with the regret shown."""


def main() -> None:
    atexit.register(gc.freeze)  # the collector's last sweeps would take a tenth of a short run
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack the letters of a user's names
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="aggregator")
    except (InputError, OSError) as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        print("error: this is a bug in forecast-aggregator, not a mistake in your input", file=sys.stderr)
        sys.exit(1)
