"""The rules' speed as a multiple of river's `EWARegressor`: `python -m benchmarks.rules [RULE ...]`.

Each figure is the least CPU time of several turns, and the yardstick takes its turns between them.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from river import base, ensemble

from aggregator import Aggregator
from aggregator.core.mixer import Mixer
from aggregator.errors import InputError
from aggregator.numerics import Floats
from aggregator.rules import RULES
from benchmarks.timing import cpu, print_header, print_row

TURNS = 5
Task = tuple[Callable[[], object], int]
"""Something to time, and how many rounds it plays."""


class Column(base.Regressor):
    def __init__(self, name: str) -> None:
        self.name = name

    def learn_one(self, x: Any, y: float) -> None:
        pass

    def predict_one(self, x: Any) -> Any:
        return x[self.name]


def sample(rounds: int, experts: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(0)
    truth = np.sin(np.arange(rounds) / 7)
    errors = rng.normal(0, 0.02, experts) + rng.normal(size=(rounds, experts)) * np.linspace(0.05, 0.2, experts)
    return truth[:, None] + errors, truth + rng.normal(0, 0.05, rounds)


def rows(rounds: int, experts: int) -> list[tuple[dict[str, float], float]]:
    X, y = sample(rounds, experts)
    return [
        ({str(k): x for k, x in enumerate(row)}, outcome) for row, outcome in zip(X.tolist(), y.tolist(), strict=True)
    ]


def yardstick(experts: int) -> Task:
    data = rows(20_000 // experts, experts)

    def work() -> None:
        model = ensemble.EWARegressor([Column(name) for name in data[0][0]])
        for x, y in data:
            model.predict_one(x)
            model.learn_one(x, y)

    return work, len(data)


def whole_table(rule: str, X: Floats, y: Floats) -> Task:
    return lambda: Aggregator(rule).run(X, y), len(y)


def from_dicts(rule: str, after: int) -> Task:
    mix, data = Aggregator(rule), rows(500, 10)
    mix.run(*sample(after, 10))

    def work() -> None:
        for x, y in data:
            mix.predict(x)
            mix.update(y)

    return work, len(data)


def quantiles(rule: str, times: int = 500, levels: int = 99) -> Task:
    """A round is all levels of one time, for 10 experts."""
    X, y = sample(times, 10)
    taus = np.arange(1, levels + 1) / (levels + 1)
    given = X[:, None, :] + np.log(taus / (1 - taus))[:, None] * np.linspace(0.02, 0.1, 10)
    index = np.arange(times * levels).reshape(times, levels)
    events = np.hstack([index, ~index]).ravel()

    def work() -> None:
        mixer = Mixer(rule, "pinball")
        mixer.enrol(map(str, range(10)))
        banks, rounds = [mixer.bank(tau=tau) for tau in taus], mixer.blank(index.size)
        head, rounds.given[:] = rounds.head.reshape(index.shape), given.reshape(-1, 10)
        head["tau"], head["bank"], head["levels"][:, -1] = taus, banks, levels
        head["time"], head["y"] = index[:, :1], y[:, None]
        mixer.advance(rounds, events)

    return work, times


def compare(task: Task, peer: Task) -> str:
    best = [np.inf, np.inf]
    for _ in range(TURNS):
        for i, (work, rounds) in enumerate((task, peer)):
            try:
                best[i] = min(best[i], cpu(work) / rounds)
            except InputError:
                return "too many"
    return f"{best[1] / best[0]:.3g} ({best[0] * 1e6:.3g} µs)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=list(RULES))
    rules = parser.parse_args().rules
    peers = {experts: yardstick(experts) for experts in (10, 100, 1000)}
    tables = {experts: sample(1_000_000 // experts, experts) for experts in peers}
    print_header("Rule", "K = 10", "K = 100", "K = 1,000", "A dict, after 100 rounds", "After a million")
    for rule in rules:
        cells = [compare(whole_table(rule, *tables[experts]), peer) for experts, peer in peers.items()]
        cells += [compare(from_dicts(rule, after), peers[10]) for after in (100, 1_000_000)]
        print_row(f"`{rule}`", *cells)
    if "boa" in rules:
        print("\nboa on 99 quantile levels of 10 experts:", compare(quantiles("boa"), peers[10]))


if __name__ == "__main__":
    main()
