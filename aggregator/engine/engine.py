"""The engine: any number of series, and the stages through which they learn from each other. It does no I/O.

Events flow from each series' job, through the stages, into its book. Where no stage needs them all, they flow one by
one, and memory is constant.
"""

import copy
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Protocol

from aggregator.core.book import Update
from aggregator.engine.borrowing import Borrowing
from aggregator.engine.events import Arrival, Event
from aggregator.engine.series import Plan, Series
from aggregator.errors import InputError
from aggregator.settings import PoolSettings
from streams.reshape.groups import Groups


class Survey(Protocol):
    """A stage's look at some series' events, wherever they are drafted."""

    def take(self, series: Series, events: Iterable[Event]) -> None: ...


class Verdict(Protocol):
    """What a stage has to tell some series."""

    def apply(self, series: Series, event: Event) -> None: ...


class Stage(Protocol):
    """Work across series, in three steps, so that the series may lie in many processes.

    Each worker fills a `survey`; the one stage takes them all in, and may then be asked for any series' `verdict`. A
    verdict may give a round only what was known at its origin. The stage is pickled as a checkpoint.
    """

    is_joint: bool
    """Whether series learn from each other in it, so that a correction to one concerns all."""

    def survey(self) -> Survey: ...

    def take(self, surveys: Iterable[Any]) -> None: ...

    def verdict(self, names: Collection[str]) -> Verdict: ...


def stages_of(plan: Plan) -> list[Stage]:
    stages: list[Stage] = []
    if isinstance(plan.settings, PoolSettings):
        from aggregator.engine.panel import SharedRegressors, shared_regressors
        from aggregator.engine.pretrained import PretrainedExperts
        from aggregator.engine.shared import SharedExperts

        # First, because it takes the prompts out of the events, which are large.
        if pretrained := PretrainedExperts.of(plan.settings):
            stages.append(pretrained)
        if regressors := shared_regressors(plan.settings, plan.layout):
            stages.append(SharedRegressors(regressors))
        if shared := SharedExperts.of(plan.settings):
            stages.append(shared)
    if plan.settings.borrows:
        stages.append(Borrowing(plan))
    if plan.settings.sums:
        from aggregator.engine.reconciliation import Reconciliation

        stages.append(Reconciliation(plan))
    return stages


def are_joint(stages: Iterable[Stage]) -> bool:
    return any(stage.is_joint for stage in stages)


class Engine:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.stages = plan, stages_of(plan)
        self.is_joint = are_joint(self.stages)
        self.series: dict[str, Series] = {}
        self.groups: Groups = {}
        """Under a hierarchy, the series that each sum is made of."""

    def add(self, series: Series) -> Series:
        series.job.takes_snapshots = not self.is_joint
        self.series[series.name] = series
        return series

    def feed(
        self, arrivals: Mapping[str, Iterable[Arrival]], failed: dict[str, str] | None = None
    ) -> Iterator[tuple[Series, Update]]:
        """Take some series' input. With `failed`, a mistake in one series is noted there, and the rest go on."""
        if not self.is_joint:
            return self._post({name: self.series[name].draft(own) for name, own in arrivals.items()}, failed)
        taken = {name: list(_contained(name, self.series[name].take(own), failed)) for name, own in arrivals.items()}
        if any(self.series[name].job.is_stale for name in taken):
            # Each series has learned from the others, so all start again.
            self.stages, taken = stages_of(self.plan), {name: taken.get(name, []) for name in self.series}
            for series in self.series.values():
                series.job.unlearn()
        work = {name: itertools.chain(events, self.series[name].job.advance()) for name, events in taken.items()}
        return self._post({name: events for name, events in work.items() if name not in (failed or ())}, failed)

    def _post(
        self, work: Mapping[str, Iterable[Event]], failed: dict[str, str] | None
    ) -> Iterator[tuple[Series, Update]]:
        if self.stages:
            work = {name: list(_contained(name, events, failed)) for name, events in work.items()}
            work = {name: events for name, events in work.items() if name not in (failed or ())}
        if self.plan.settings.sums:
            from aggregator.engine.reconciliation import arrange

            arrange(self.stages, self.groups, [])
        for stage in self.stages:
            survey = stage.survey()
            for name, events in work.items():
                survey.take(self.series[name], events)
            stage.take([survey])
            verdict = stage.verdict(work.keys())
            for name, events in work.items():
                for event in events:
                    verdict.apply(self.series[name], event)
        for name, events in work.items():
            series = self.series[name]
            for update in _contained(name, map(series.post, events), failed):
                if update:
                    yield series, update

    def finish(self, failed: dict[str, str] | None = None) -> Iterator[tuple[Series, Update]]:
        """End the input. What this issues is provisional."""
        for series in self.series.values():
            series.facts = None
            series.job.stop_waiting()
        names = [name for name in self.series if name not in (failed or ())]
        yield from self.feed(dict.fromkeys(names, ()), failed)
        yield from self._post({name: self.series[name].job.finish() for name in names}, failed)

    def peek(self) -> "Engine":
        """A copy that has finished, whose open rounds show the future. Series that cannot forecast yet are left out."""
        dropped = {id(series.facts): None for series in self.series.values()}
        shared = {id(part): part for part in (self.plan.settings, *(one.archive for one in self.series.values()))}
        twin, failed = copy.deepcopy(self, dropped | shared), dict[str, str]()
        for _ in twin.finish(failed if self.plan.settings.series else None):
            pass
        twin.series = {name: series for name, series in twin.series.items() if name not in failed}
        return twin


def _contained(name: str, steps: Iterable[Any], failed: dict[str, str] | None) -> Iterator[Any]:
    try:
        yield from steps
    except InputError as mistake:
        if failed is None:
            raise
        failed.setdefault(name, str(mistake))
