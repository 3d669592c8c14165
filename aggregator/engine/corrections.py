"""A count of the stored values that an invocation has changed, and the words for it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from aggregator.numerics import Floats

MANY = 20
"""With at least so many revisions, a factor that all share is pointed out as a possible change of unit."""


class Corrections:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.remarks: list[str] = []
        self.last_issue: int | None = None
        """The first target of the last issue before them."""
        self._least, self._greatest = np.inf, -np.inf
        """The range of the factors by which outcomes were revised."""

    def add_outcomes(self, before: Floats, after: Floats) -> None:
        """Count outcomes that have changed. NaN is none."""
        revised = np.isfinite(before) & np.isfinite(after)
        self.add("revised", int(revised.sum()))
        self.add("withdrawn", int(np.isnan(after).sum()))
        self.add("filled in", int(np.isnan(before).sum()))
        factors = after[revised & (before != 0)] / before[revised & (before != 0)]
        self._least, self._greatest = factors.min(initial=self._least), factors.max(initial=self._greatest)

    def add(self, what: str, count: int) -> None:
        if count:
            self.counts[what] += count

    def notices(self) -> Iterator[str]:
        if self.counts:
            counts = ", ".join(f"{count:,} {what}" for what, count in self.counts.items())
            yield f"stored values have changed ({counts}), so what follows them is learned again"
        factor = (self._least + self._greatest) / 2 if self._least <= self._greatest else 1.0
        is_shared = self._greatest - self._least < 0.02 * abs(factor)
        is_far_from_one = abs(factor - 1) > 0.1 * abs(factor)
        if self.counts["revised"] >= MANY and is_shared and is_far_from_one:
            yield (
                f"{self.counts['revised']:,} outcomes are all {factor:.3g} times what they were: is the unit another? "
                "The forecasts on record keep theirs, and --score-from leaves them out of the scores"
            )
        yield from self.remarks
