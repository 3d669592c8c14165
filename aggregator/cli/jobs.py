"""`aggregator run` and `aggregator replay`: the settings, and where the outputs go."""

import gc
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from aggregator.cli.options import File, Json, taking
from aggregator.errors import InputError
from aggregator.settings import FileSettings, ReplaySettings, RunSettings, flag


def _file(name: str, text: str, metavar: str = "FILE") -> Any:
    return typer.Option(name, metavar=metavar, help=text)


Out = Annotated[str | None, _file("--out", "Write the forecasts here. Default: stdout, when it is piped.")]
Ledger = Annotated[str | None, _file("--ledger", "Write each scored forecast, with its outcome and the experts'.")]
Explain = Annotated[str | None, _file("--explain", "Write all that went into each forecast.")]
Totals = Annotated[str | None, _file("--totals", "In run, write each issue's sum and peak, with their quantiles.")]
Scores = Annotated[str | None, _file("--scores", "Write each series' MAE, RMSE, MASE, RMSSE, WAPE, bias and coverage.")]
Report = Annotated[str | None, _file("--report", "Write a page of figures that opens offline.", "FILE.html")]
Follow = Annotated[bool, typer.Option("--follow", help="Keep reading as the file grows.")]


class JobCommand(TyperCommand):
    """Refuses an option of the other command by saying whose it is, and not as one that does not exist."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = {kind.kind: _flags(kind) for kind in (RunSettings, ReplaySettings)}
        own, other = ("run", "replay") if self.name == "run" else ("replay", "run")
        for name in (argument.partition("=")[0] for argument in args):
            if name in flags[other] - flags[own]:
                raise InputError(f"{name} is for {_PURPOSES[other]}, and not for {_PURPOSES[own]}")
        return super().parse_args(ctx, args)


_PURPOSES = {"run": "`run`, which forecasts a raw series", "replay": "`replay`, which takes a log's rows as they are"}


def _flags(kind: type[FileSettings]) -> set[str]:
    return {flag(name, option) for name, option in kind.options().items()}


def _command(kind: type[FileSettings], purpose: str) -> Callable[..., None]:
    def command(
        file: File,
        out: Out = None,
        ledger: Ledger = None,
        explain: Explain = None,
        totals: Totals = None,
        scores: Scores = None,
        report: Report = None,
        as_json: Json = False,
        follow: Follow = False,
        **given: Any,
    ) -> None:
        gc.disable()  # imports make many objects and no garbage
        from aggregator.cli.execute import execute

        settings = kind(**given)
        gc.freeze()
        gc.enable()
        outputs = {"--out": out, "--ledger": ledger, "--explain": explain, "--totals": totals}
        outputs |= {"--scores": scores, "--report": report}
        execute(file, settings, outputs, as_json=as_json, follow=follow)

    command.__name__, command.__doc__ = kind.kind, purpose
    return taking(kind)(command)  # type: ignore[no-any-return]


run = _command(RunSettings, "Forecast a raw series with a pool of experts.")
replay = _command(ReplaySettings, "Combine a log of forecasts, and show the regret.")
