"""Named sums by key."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from aggregator.numerics import Floats, Ints


class Tally:
    """Like a table that is grouped by key and summed, and that takes more rows at any time."""

    def __init__(self) -> None:
        self.keys: Ints = np.zeros(0, np.int64)
        self.sums: dict[str, Floats] = {}
        """Each has a row for each key."""

    def __getitem__(self, name: str) -> Floats:
        return self.sums[name]

    def add(self, keys: Ints, terms: Mapping[str, Any]) -> None:
        """Each term has a row for each of these keys. Every call must give the same terms."""
        keys = np.append(self.keys, keys)
        order = keys.argsort(kind="stable")
        self.keys, starts = np.unique(keys[order], return_index=True)
        for name, rows in terms.items():
            rows = np.concatenate([self.sums[name], rows]) if name in self.sums else rows
            self.sums[name] = np.add.reduceat(rows[order], starts, dtype=float)
