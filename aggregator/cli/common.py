"""What the commands share: options that several take, notes, the progress bar and a check on output paths."""

import itertools
import os
import sys
from collections.abc import Callable, Mapping
from inspect import Signature, signature
from pathlib import Path
from typing import Any

from aggregator.errors import InputError


def followed_by(rest: Callable[..., None]) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Make a command that calls a function, and then `rest` with its result. It takes the options of both."""

    def decorate(first: Callable[..., Any]) -> Callable[..., None]:
        own = signature(first).parameters
        _result, *shared = signature(rest).parameters.values()

        def command(**options: Any) -> None:
            own_options = {name: options.pop(name) for name in own if name in options}
            rest(first(**own_options), **options)

        command.__name__, command.__doc__ = first.__name__, first.__doc__
        command.__signature__ = Signature([*own.values(), *shared])  # type: ignore[attr-defined]
        return command

    return decorate


def say(*notes: str) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def check_distinct(places: Mapping[str, str | None]) -> None:
    """Refuse two options that name one file, or both stdout."""
    named = [(option, path) for option, path in places.items() if path and path != os.devnull]
    for (first, one), (second, other) in itertools.combinations(named, 2):
        if Path(one).resolve() == Path(other).resolve():
            raise InputError(f"{first} and {second} both name {'stdout' if one == '-' else one}: give each its own")
