"""Progress bars on stderr. One that opens inside another is a further line of the same display."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_open: list[Any] = []
"""The display, while there is one. It stands in for stderr then."""


@contextmanager
def progress_bar(label: str, total: float | None, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """A function to call with the work done so far. The bar shows only at a terminal."""
    if not (shown and (_open or sys.stderr.isatty())):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with ExitStack() as stack:
        if not _open:
            display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            _open.append(stack.enter_context(display))
            stack.callback(_open.clear)
        (display,) = _open
        task = display.add_task(label, total=total)
        stack.callback(display.remove_task, task)
        yield lambda done: display.update(task, completed=done)
