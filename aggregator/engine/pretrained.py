"""The stage that asks pretrained models, in batches across series and origins.

They are slow. So a model starts near the end of a series' first input, and where the past is learned again, its
forecasts are read from the record. An issue is known here by the time of its first target.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aggregator.engine.events import End, Event, Issue, Relearn, Resume
from aggregator.engine.series import Series
from aggregator.numerics import Floats
from aggregator.progress import progress_bar
from aggregator.settings import PoolSettings
from experts.pretrained import Pretrained, Prompt

MOST_WAITING = 8192
"""So many prompts are gathered before they are answered, which bounds the memory."""

Paths = dict[int, Floats | Exception]
"""One model's forecasts for one series, by issue."""
ByModel = dict[str, Paths]


class Request(NamedTuple):
    series: str
    issue: int
    prompt: Prompt


class Requests:
    def __init__(self, issues: Mapping[str, int | None], started: set[tuple[str, str]]) -> None:
        self.issues, self.started = issues, started
        self.by_model: defaultdict[str, list[Request]] = defaultdict(list)
        self.stored: dict[str, ByModel] = {}
        self.starting: set[tuple[str, str]] = set()

    def take(self, series: Series, events: Iterable[Event]) -> None:
        name, stored = series.name, ByModel()
        is_past = is_provisional = has_issued = False
        wanted = self._queues([model for model in self.issues if (model, name) in self.started])
        for event in events:
            is_provisional |= isinstance(event, End)
            if isinstance(event, Relearn):
                is_past, stored = True, stored or _stored(series, self.issues)
                wanted = self._queues(stored)
            elif isinstance(event, Resume):
                is_past = False
            elif isinstance(event, Issue) and event.prompts:
                has_issued |= not is_provisional
                firsts = event.head["time"][event.head["lead"] == 1].tolist()
                asked = [Request(name, *one) for one in zip(firsts, event.prompts, strict=True) if one[1]]
                for model, queue in wanted.items():
                    queue.extend(() if is_past and model in stored else asked)
                event.prompts = []
        self.stored[name] = stored
        for model, queue in wanted.items():
            self.by_model[model] += queue
            self.starting |= {(model, name)} if has_issued else set()

    def _queues(self, started: Collection[str]) -> dict[str, deque[Request]]:
        """That of a model which has yet to start keeps only the last issues."""
        return {model: deque(maxlen=None if model in started else count) for model, count in self.issues.items()}


class Answers(NamedTuple):
    by_series: dict[str, ByModel]

    def apply(self, series: Series, event: Event) -> None:
        if not isinstance(event, Issue) or not len(event.head):
            return
        starts = np.flatnonzero(event.head["lead"] == 1).tolist()
        firsts = event.head["time"][starts].tolist()
        for model, paths in self.by_series.get(series.name, {}).items():
            for first, start, stop in zip(firsts, starts, [*starts[1:], len(event.head)], strict=True):
                path = paths.get(first)
                if isinstance(path, Exception):
                    event.fail(slice(start, stop), model, path)
                elif path is not None:  # a stored one may be for another horizon
                    event.values[start:stop, event.names.index(model)][: len(path)] = path[: stop - start]


class PretrainedExperts:
    is_joint = False

    def __init__(self, settings: PoolSettings, models: dict[str, Pretrained]) -> None:
        self.models = {name: model.completed(panel=bool(settings.series)) for name, model in models.items()}
        self.mean = settings.aims_at_the_mean
        self.started: set[tuple[str, str]] = set()
        """Each model and series for which every new issue is wanted."""
        self._answers: dict[str, ByModel] = {}

    @staticmethod
    def of(settings: PoolSettings) -> "PretrainedExperts | None":
        models = {name: model for name, model in settings.models.items() if isinstance(model, Pretrained)}
        return PretrainedExperts(settings, models) if models else None

    def survey(self) -> Requests:
        return Requests({name: model.issues for name, model in self.models.items()}, self.started)

    def take(self, surveys: Iterable[Requests]) -> None:
        self._answers, starting = {}, set()
        waiting: dict[str, list[Request]] = {name: [] for name in self.models}
        for survey in surveys:
            self._answers |= survey.stored
            starting |= survey.starting
            for name, requests in survey.by_model.items():
                waiting[name] += requests
                if len(waiting[name]) >= MOST_WAITING:
                    self._answer(name, waiting[name])
                    waiting[name] = []
        for name, requests in waiting.items():
            self._answer(name, requests)
        self.started |= starting

    def verdict(self, names: Collection[str]) -> Answers:
        return Answers({name: self._answers.pop(name) for name in names if name in self._answers})

    def _answer(self, name: str, requests: list[Request]) -> None:
        if not requests:
            return
        model, prompts, done = self.models[name], [request.prompt for request in requests], 0
        model.load()  # a model that cannot be had is the user's to mend, and no mere absence
        with progress_bar(name, len(requests), shown=len(requests) > 1) as move:
            for batch in model.batches(prompts):
                paths = self._forecast(model, [prompts[k] for k in batch])
                for place, k in enumerate(batch):
                    series, issue, _ = requests[k]
                    self._answers[series].setdefault(name, {})[issue] = paths[place]
                done += len(batch)
                move(done)

    def _forecast(self, model: Pretrained, prompts: list[Prompt]) -> Sequence[Floats | Exception]:
        try:
            return model.forecast(prompts, mean=self.mean)
        except Exception as error:
            return [error.with_traceback(None)] * len(prompts)


def _stored(series: Series, models: Iterable[str]) -> ByModel:
    """The forecasts on record, of each model that has any."""
    if series.archive is None:
        return {}
    rounds = series.archive(lambda head: np.ones(len(head), bool))
    rounds, names = rounds.take(rounds.head["serial"].argsort()), series.book.mixer.names
    starts = np.flatnonzero(rounds.head["lead"] == 1)
    firsts, stored = rounds.head["time"][starts].tolist(), ByModel()
    for model in set(models) & set(names):
        paths = np.split(rounds.given[:, names.index(model)].copy(), starts)[1:]
        if found := {first: path for first, path in zip(firsts, paths, strict=True) if np.isfinite(path).any()}:
            stored[model] = dict(found)
    return stored
