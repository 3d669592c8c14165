"""A series as it is now known, corrections included. All that a run has learned follows from this."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST, LATEST
from aggregator.engine.schedule import Issues
from aggregator.engine.values import Cells, Values, Versions
from aggregator.numerics import Floats, Ints


class Extent(NamedTuple):
    """A place in a history: how far it has been read, or where the earliest change to it lies."""

    outcome: int
    column: int
    """Steps."""
    version: int
    """The moment of issue of a joined file's rows."""

    def precedes(self, other: "Extent") -> bool:
        return self.outcome < other.outcome and self.column < other.column and self.version < other.version


NOWHERE, UNREAD = Extent(LATEST, LATEST, LATEST), Extent(-1, -1, EARLIEST)


class Announcement(NamedTuple):
    """Values of a column that is known ahead, each with the first of some issues that may use it."""

    name: str
    issues: Ints
    steps: Ints
    values: Cells


class History:
    def __init__(self) -> None:
        self.outcomes = Values()
        self.jitter = Values()
        """How far each outcome's stamp lay from its step's time, where it did."""
        self.columns: defaultdict[str, Values] = defaultdict(Values)
        """What is known ahead from complete inputs, which any issue may use."""
        self.versions: defaultdict[str, Versions] = defaultdict(Versions)
        """From joined files with issue times."""
        self.announced: defaultdict[str, Versions] = defaultdict(Versions)
        """From live rows. Their moment is the step of the newest outcome before them."""
        self.newest = self.last_row = -1
        """The last step with an outcome, and the last with any row."""
        self.changed = NOWHERE

    def put_outcomes(self, steps: Ints, y: Floats) -> None:
        """NaN withdraws one."""
        self.outcomes.put(steps, y)
        if np.count_nonzero(np.isnan(y)):
            self.outcomes.keep(np.isfinite(self.outcomes.values))
        self.newest = int(self.outcomes.steps[-1]) if self.outcomes.steps.size else -1
        self.changed = self.changed._replace(outcome=min(self.changed.outcome, int(steps.min())))

    def put_column(self, name: str, steps: Ints, values: Cells) -> None:
        self.columns[name].put(steps, values)
        self.touch(int(steps.min(initial=LATEST)))

    def put_versions(self, name: str, moments: Ints, steps: Ints, values: Cells) -> None:
        self.versions[name].put(moments, steps, values)
        self.changed = self.changed._replace(version=int(moments.min(initial=self.changed.version)))

    def touch(self, step: int) -> None:
        """Have the issues that reach this step drafted again."""
        self.changed = self.changed._replace(column=min(self.changed.column, step))

    def announcements(self, names: list[str], issues: Issues, read: Extent, origin: int) -> Iterator[Announcement]:
        """What these issues may use, beyond what was read for those up to an earlier origin."""
        last_target, last_moment = max((issues.first + issues.size).tolist()) - 1, int(issues.moment[-1])
        for name in names:
            if name in self.columns:
                steps, values = self.columns[name].between(read.column, last_target)
                yield Announcement(name, np.zeros(steps.size, np.int64), steps, values)
            if name in self.versions:
                moments, steps, values = self.versions[name].between(read.version, last_moment)
                yield Announcement(name, issues.moment.searchsorted(moments), steps, values)
            if name in self.announced:
                moments, steps, values = self.announced[name].between(origin - 1, int(issues.origin[-1]) - 1)
                yield Announcement(name, issues.origin.searchsorted(moments, side="right"), steps, values)

    def renumber(self, new: Callable[[Ints], Ints]) -> None:
        """Number the steps otherwise, in the same order: from an earlier first row, or in a wider calendar."""
        columns = [values.steps for values in (self.outcomes, self.jitter, *self.columns.values())]
        columns += [versions.steps for versions in (*self.versions.values(), *self.announced.values())]
        for steps in *columns, *(announced.moments for announced in self.announced.values()):
            steps[:] = new(steps)
        self.newest, self.last_row = new(np.array([self.newest, self.last_row])).tolist()
        self.changed = UNREAD

    def rewind(self, step: int, moment: int) -> None:
        """Drop all that is about later steps, or that came out after this moment."""
        for values in self.outcomes, self.jitter, *self.columns.values():
            values.keep(values.steps <= step)
        for versions in self.versions.values():
            versions.keep(versions.moments <= moment)
        for announced in self.announced.values():
            announced.keep(announced.moments <= step)
        self.newest = int(self.outcomes.steps.max(initial=-1))
        self.last_row = min(self.last_row, step)
        self.changed = Extent._make(map(min, self.changed, (step + 1, step + 1, moment + 1)))

    def forget(self, read: Extent, origin: int) -> None:
        """Drop what has been read, where nothing will be corrected."""
        self.outcomes.forget(read.outcome)
        self.jitter.forget(read.outcome)
        for values in self.columns.values():
            values.forget(read.column)
        for announced in self.announced.values():
            announced.forget(origin)
