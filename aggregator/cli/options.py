"""How a command gets its options from a class of settings."""

import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer

from aggregator import kinds
from aggregator.settings import Option, Settings, flag

File = Annotated[str, typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines, Parquet or a workbook; - for stdin.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
READING = "target", "time", "tz", "dayfirst", "weeks", "decimal", "missing", "encoding", "sheet"
"""The settings that change how an input is read."""


def taking(kind: type[Settings], only: Collection[str] | None = None) -> Callable[[Callable[..., None]], Any]:
    """Give a command these settings as options, beside its own. It gets those that were given as `**given`."""
    options = {name: option for name, option in kind.options().items() if only is None or name in only}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        file, *own, _given = inspect.signature(command).parameters.values()

        def run(**arguments: Any) -> None:
            left_out = {name for name in options if arguments.get(name) is None}
            command(**{name: value for name, value in arguments.items() if name not in left_out})

        keywords = [_parameter(name, option) for name, option in options.items()]
        keywords += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own]
        run.__name__, run.__doc__ = command.__name__, command.__doc__
        run.__signature__ = inspect.Signature([file, *keywords])  # type: ignore[attr-defined]
        return run

    return decorate


def _parameter(name: str, option: Option) -> inspect.Parameter:
    spelled, typed_as = flag(name, option), option.kind.typed_as
    if option.kind is kinds.FLAG and not option.flag:
        spelled += f"/--no-{spelled.removeprefix('--')}"
    text = option.help + (" Repeatable." if typed_as == list[str] else "")
    annotation = Annotated[typed_as | None, typer.Option(spelled, metavar=option.metavar or None, help=text)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
