"""Ending cleanly on Ctrl-C, SIGTERM or a closed pipe."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence

from streams.table import Batch, Table


class Stopper:
    """Ends a table's input on request, once the batch in hand has been dealt with. A second signal ends all at once."""

    def __init__(self, table: Table) -> None:
        self._batches, self._busy, self._asked = table.batches, True, False
        table.batches = self._until_stopped  # type: ignore[method-assign]
        if table.live:  # half of a complete file is no result, so there a signal abandons the whole run
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, self._on_signal)

    def stop(self) -> None:
        self._asked = True

    def _on_signal(self, *_: object) -> None:
        if self._asked or not self._busy:
            raise KeyboardInterrupt
        self.stop()

    def _until_stopped(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        batches = self._batches(columns)
        while not self._asked:
            self._busy = False
            batch = next(batches, None)
            self._busy = True
            if batch is None:
                return
            yield batch


def discard_stdout() -> None:
    """Send stdout nowhere once its reader has gone, or Python would complain when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
