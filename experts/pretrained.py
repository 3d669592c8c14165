"""Pretrained models, through their makers' packages. Each forecast follows from its prompt alone, so none learns."""

import functools
import importlib.util
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from aggregator_errors import InputError
from experts.features.issue import Issue
from experts.jit import Floats, Ints

CONTEXT = 2048
PATCH, PATCHES_IN_A_BATCH = 16, 2048
"""The models read so many steps as one token."""


class Prompt(NamedTuple):
    """All that a pretrained model is shown of one issue."""

    history: Floats
    covariates: Floats
    """A row for each, from the history's start to the last target."""
    leads: Ints
    floor: float
    """No forecast may be lower."""

    @staticmethod
    def of(issue: Issue, length: int, floor: float) -> "Prompt":
        history = issue.history.values[-length:].copy()
        return Prompt(history, issue.covariate_table(len(history)), issue.leads, floor)

    @property
    def reach(self) -> int:
        return int(self.leads.max())

    @property
    def shape(self) -> tuple[int, int, int]:
        """The steps ahead, the rows, and the patches in a row."""
        return self.reach, 1 + len(self.covariates), math.ceil(len(self.history) / PATCH) + self.reach // PATCH + 2

    def last(self, length: int) -> "Prompt":
        start = max(len(self.history) - length, 0)
        return self._replace(history=self.history[start:], covariates=self.covariates[:, start:])


@dataclass(frozen=True)
class Pretrained:
    """The settings of a model, whose weights each process loads once, when they are first needed."""

    model: str
    """A name on the Hugging Face hub, or a folder."""
    issues: int | None = None
    """It starts so many issues before the end of the first input."""
    context: int | None = None
    """The latest steps that it is shown."""

    package: ClassVar[str]
    makers: ClassVar[tuple[str, ...]]
    """How its makers' own names on the hub begin."""

    def completed(self, *, panel: bool) -> Self:
        """With the defaults. A panel's are smaller, since each series adds to the cost."""
        issues, context = (3, CONTEXT // 2) if panel else (256, CONTEXT)
        return replace(self, issues=self.issues or issues, context=self.context or context)

    @classmethod
    def check_installed(cls) -> None:
        if not all(map(importlib.util.find_spec, (cls.package, "torch"))):
            raise InputError(
                f'the expert {cls.package} needs the extra `foundation`: run `pip install ".[foundation]"` '
                "in a clone of this project"
            )

    def load(self) -> Any:
        self.check_installed()
        try:
            return self._load(self.model)
        except Exception as error:  # the makers' packages raise many kinds
            raise InputError(
                f"{self.package} cannot load {self.model!r}: give model= a name on the Hugging Face hub, which must be "
                f"within reach, or a folder. The cause: {error}"
            ) from error

    def batches(self, prompts: Sequence[Prompt]) -> Iterator[list[int]]:
        """The prompts' numbers. Those of a batch have one shape, so that none is padded for another's sake."""
        shapes = [prompt.last(self.context or CONTEXT).shape for prompt in prompts]
        order = sorted(range(len(prompts)), key=shapes.__getitem__)
        for (_, rows, patches), alike in itertools.groupby(order, shapes.__getitem__):
            numbers, size = list(alike), max(PATCHES_IN_A_BATCH // (rows * patches), 1)
            yield from (numbers[start : start + size] for start in range(0, len(numbers), size))

    def forecast(self, prompts: Sequence[Prompt], *, mean: bool) -> list[Floats]:
        """The mean or the median of each target of a batch."""
        prompts = [prompt.last(self.context or CONTEXT) for prompt in prompts]
        scaled = [Prompt(_standardised(one.history), _standardised(one.covariates), *one[2:]) for one in prompts]
        paths = self._paths(scaled, prompts[0].reach, mean)
        return [
            np.maximum(history.mean() + history.std() * path[leads - 1].astype(float), floor)
            for (history, _, leads, floor), path in zip(prompts, paths, strict=True)
        ]

    @staticmethod
    def _load(model: str) -> Any:
        raise NotImplementedError

    def _paths(self, prompts: Sequence[Prompt], reach: int, mean: bool) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class Chronos(Pretrained):
    """Amazon's Chronos-2, which takes covariates, or Chronos-Bolt, which does not."""

    model: str = "amazon/chronos-2"

    package, makers = "chronos", ("amazon/chronos-", "autogluon/chronos-")

    @staticmethod
    @functools.cache
    def _load(model: str) -> Any:
        import torch
        from chronos import BaseChronosPipeline

        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        pipeline = BaseChronosPipeline.from_pretrained(model, device_map=str(device))
        if not hasattr(pipeline, "quantiles"):
            raise ValueError("it draws random samples; use Chronos-2 or Chronos-Bolt")
        return pipeline

    def _paths(self, prompts: Sequence[Prompt], reach: int, mean: bool) -> Floats:
        import torch
        from chronos import Chronos2Pipeline

        pipeline = self.load()
        if isinstance(pipeline, Chronos2Pipeline):
            quantiles = torch.cat(pipeline.predict(list(map(_with_covariates, prompts)), reach)).numpy()
        else:
            quantiles = pipeline.predict([torch.tensor(prompt.history) for prompt in prompts], reach).numpy()
        levels = np.array(pipeline.quantiles)
        masses = np.diff((levels[:-1] + levels[1:]) / 2, prepend=0, append=1)
        return np.asarray(masses @ quantiles if mean else quantiles[:, pipeline.quantiles.index(0.5)])


@dataclass(frozen=True)
class TimesFM(Pretrained):
    """Google's TimesFM 2.5. It takes no covariates."""

    model: str = "google/timesfm-2.5-200m-pytorch"

    package, makers = "timesfm", ("google/timesfm-",)

    @staticmethod
    @functools.cache
    def _load(model: str) -> Any:
        from timesfm import TimesFM_2p5_200M_torch

        return TimesFM_2p5_200M_torch.from_pretrained(model, torch_compile=False)  # it takes a GPU by itself

    def _paths(self, prompts: Sequence[Prompt], reach: int, mean: bool) -> Floats:
        from timesfm import ForecastConfig

        model, histories = self.load(), [prompt.history for prompt in prompts]
        shape = {"max_context": max(map(len, histories)), "max_horizon": reach, "per_core_batch_size": len(histories)}
        model.compile(ForecastConfig(**shape, infer_is_positive=False))
        medians, mean_and_deciles = model.forecast(reach, histories)
        return np.asarray(mean_and_deciles[..., 0] if mean else medians)


PRETRAINED: dict[str, type[Pretrained]] = {kind.package: kind for kind in (Chronos, TimesFM)}


def _standardised(rows: Floats) -> Floats:
    """The models work in single precision, which a large offset or a tiny unit would defeat."""
    spread = rows.std(axis=-1, keepdims=True)
    return np.asarray((rows - rows.mean(axis=-1, keepdims=True)) / np.where(spread > 0, spread, 1))


def _with_covariates(prompt: Prompt) -> dict[str, Any]:
    size = len(prompt.history)
    return {
        "target": prompt.history,
        "past_covariates": {str(k): row[:size] for k, row in enumerate(prompt.covariates)},
        "future_covariates": {str(k): row[size:] for k, row in enumerate(prompt.covariates)},
    }
