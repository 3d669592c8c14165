"""Progress bars on stderr. They share one console, so that one may open inside another."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(label: str, total: float | None, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """A function to call with the work done so far. The bar shows only at a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.progress import Progress

    with Progress(console=_console(), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


@functools.cache
def _console() -> Any:
    from rich.console import Console

    return Console(stderr=True)
