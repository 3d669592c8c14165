"""Experts that all series share. They are taken through the origins in order, with a batch of series at each."""

import copy
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from aggregator.core.rounds import EARLIEST
from aggregator.engine.events import Event, Issue
from aggregator.engine.schedule import Axis, Issues
from aggregator.engine.series import Series
from aggregator.engine.values import Values
from aggregator.numerics import Floats, Ints
from aggregator.settings import PoolSettings
from experts import base
from experts.base import Expert, Forecasts, Observations, Requests, Status


class Question(NamedTuple):
    """Some issues of one series, and the outcomes that have come since its last. Each row has its origin's time."""

    observations: Observations
    known_at: Ints
    requests: Requests
    asked_at: Ints

    @staticmethod
    def of(
        axis: Axis, issues: Issues, targets: Ints, steps: Ints, y: Floats, covariates: Mapping[str, Values]
    ) -> "Question":
        def known(steps: Ints) -> Floats:
            return np.array([values.at(steps) for values in covariates.values()]).reshape(len(covariates), steps.size).T

        origins, moments = issues.origin.repeat(issues.size), axis.times(issues.origin)
        observations = Observations(np.empty(steps.size, object), steps, axis.times(steps), y, known(steps))
        unnamed, levels = np.empty(targets.size, object), np.zeros(targets.size)
        requests = Requests(unnamed, targets, axis.times(targets), origins, levels, known(targets))
        return Question(observations, moments[issues.origin.searchsorted(steps)], requests, moments.repeat(issues.size))


class Questions:
    def __init__(self) -> None:
        self.by_series: dict[str, list[Question]] = {}

    def take(self, series: Series, events: Iterable[Event]) -> None:
        asked = [question for event in events if isinstance(event, Issue) for question in event.questions]
        for question in asked:
            question.observations.series[:] = question.requests.series[:] = series.name
        self.by_series[series.name] = asked


class Answers:
    def __init__(self, names: list[str], forecasts: dict[str, Forecasts], errors: dict[str, str]) -> None:
        self.names, self.forecasts, self.errors = names, forecasts, errors
        """`forecasts` has a row for each of a series' requests that is still to be filled in."""

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or not event.questions or event.status is None:
            return
        (values, status), count = self.forecasts[series.name], len(event.head)
        columns = [event.names.index(name) for name in self.names]
        event.values[:, columns], event.status[:, columns] = values[:count], status[:count]
        event.errors, event.questions = event.errors | self.errors, []
        self.forecasts[series.name] = Forecasts(values[count:], status[count:])


class SharedExperts:
    is_joint = True

    def __init__(self, experts: Mapping[str, Expert]) -> None:
        self.experts = copy.deepcopy(dict(experts))
        self.errors: dict[str, str] = {}
        self._newest: dict[str, int] = {}
        """The time of each series' last observation. Provisional issues bring some that come again later."""
        self._forecasts: dict[str, Forecasts] = {}

    @staticmethod
    def of(settings: PoolSettings) -> "SharedExperts | None":
        experts = {name: model for name, model in settings.models.items() if isinstance(model, Expert)}
        return SharedExperts(experts) if experts else None

    def survey(self) -> Questions:
        return Questions()

    def take(self, surveys: Iterable[Questions]) -> None:
        asked = {name: questions for survey in surveys for name, questions in survey.by_series.items() if questions}
        self._forecasts = {}
        if not asked:
            return
        questions = [self._unheard(name, question) for name, own in asked.items() for question in own]
        observations, known_at, requests, asked_at = zip(*questions, strict=True)
        whole = Question(
            base.concat(observations), np.concatenate(known_at), base.concat(requests), np.concatenate(asked_at)
        )
        (values, status), start = self._answer(whole), 0
        for name, own in asked.items():
            stop = start + sum(question.asked_at.size for question in own)
            self._forecasts[name], start = Forecasts(values[start:stop], status[start:stop]), stop

    def verdict(self, names: Collection[str]) -> Answers:
        forecasts = {name: self._forecasts.pop(name) for name in names if name in self._forecasts}
        return Answers(list(self.experts), forecasts, self.errors)

    def _unheard(self, name: str, question: Question) -> Question:
        times = question.observations.time
        new = times > self._newest.get(name, EARLIEST)
        self._newest[name] = int(times.max(initial=self._newest.get(name, EARLIEST)))
        return question._replace(observations=base.take(question.observations, new), known_at=question.known_at[new])

    def _answer(self, question: Question) -> Forecasts:
        shape = question.asked_at.size, len(self.experts)
        values, status = np.full(shape, np.nan), np.zeros(shape, np.uint8)
        moments = np.unique(question.asked_at)
        batches = zip(_by_moment(question.known_at, moments), _by_moment(question.asked_at, moments), strict=True)
        for observed, asked in batches:
            for k, (name, expert) in enumerate(self.experts.items()):
                try:
                    expert.learn(base.take(question.observations, observed))
                    values[asked, k], status[asked, k] = expert.forecast(base.take(question.requests, asked))
                except Exception as error:
                    values[asked, k], status[asked, k] = np.nan, Status.RAISED
                    self.errors.setdefault(name, f"{type(error).__name__}: {error}")
        return Forecasts(values, status)


def _by_moment(times: Ints, moments: Ints) -> list[Ints]:
    """The rows that fall to each moment."""
    order = times.argsort(kind="stable")
    return np.split(order, times[order].searchsorted(moments[:-1], side="right"))
