"""What a command says while numba compiles, which it does when the disk cache lacks something."""

import multiprocessing
import sys
from contextlib import AbstractContextManager, ExitStack
from typing import Any, cast

from numba.core import event

from aggregator.progress import progress_bar


def shown(note: str) -> AbstractContextManager[object]:
    """Print the note if anything is compiled. At a terminal, also show what is being compiled now."""
    return cast(AbstractContextManager[object], event.install_listener("numba:compile", _Listener(note)))


class _Listener(event.Listener):  # type: ignore[misc]
    def __init__(self, note: str) -> None:
        self._note, self._steps, self._depth, self._bar = note, 0, 0, ExitStack()

    def on_start(self, started: Any) -> None:
        self._depth += 1
        if self._depth > 1:  # a function's callees are compiled within its own step
            return
        self._steps += 1
        if self._steps == 1:
            print(self._note, file=sys.stderr, flush=True)
        label = f"Compiling, step {self._steps}: {started.data['dispatcher'].py_func.__module__}"
        self._bar.enter_context(progress_bar(label, None, shown=not multiprocessing.parent_process()))

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._bar.close()
