"""Users' experts: from a command-line spec or a grid to models, and from models to members of a pool."""

import copy
import inspect
import itertools
import math
import re
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from aggregator_errors import InputError
from experts.base import Expert
from experts.batch import BatchRegressor, Refitted, Statistical
from experts.catalog import FAMILIES, Builtin, Setting
from experts.local import (
    Forecasting,
    HistoryFunction,
    Member,
    RowFunction,
    RowRegression,
    Vacancy,
    ViewRegression,
    final_step,
)
from experts.pretrained import CONTEXT, PRETRAINED, Pretrained

__all__ = ["FAMILIES", "Builtin", "Setting", "grid", "load"]

MAX_EXPERTS = 1000
HISTORY_NAMES = {"history", "past", "values", "series", "y", "ys"}
PRETRAINED_SETTINGS = {"issues": Setting(1, 1, 10**9), "context": Setting(CONTEXT, 32, 8192)}


def load(spec: str) -> dict[str, Any]:
    """The experts that `path/to/file.py:name` or `family:setting=value|value,...` stands for, by name.

    >>> list(load("holtwinters:alpha=0.1|0.5"))
    ['holtwinters:alpha=0.1', 'holtwinters:alpha=0.5']
    """
    path, _, name = spec.rpartition(":")
    if path.endswith(".py"):
        return _from_file(Path(path), name)
    family, _, text = spec.partition(":")
    items = [item for item in text.split(",") if item.strip()]
    if family in PRETRAINED:
        return _pretrained(family, items)
    if family not in FAMILIES:
        families = ", ".join([*FAMILIES, *PRETRAINED])
        raise InputError(f"unknown expert {spec!r}; give path/to/file.py:name or one of {families}")
    choices = dict(_parse(family, FAMILIES[family].settings, item) for item in items)
    return _named(family, lambda **settings: Builtin(family, settings), choices)


def is_built_in(spec: str) -> bool:
    """Whether anyone may name it, over HTTP or in a state file: it reads no file, and fetches only a maker's model."""
    kind = PRETRAINED.get(spec.partition(":")[0])
    models = [model.strip() for text in re.findall(r"model\s*=([^,]*)", spec) for model in text.split("|")]
    is_makers = (kind and model.startswith(kind.makers) and model.count("/") == 1 for model in models)
    return ".py" not in spec and all(is_makers)


def grid(model: Callable[..., Any], /, **settings: Any) -> dict[str, Any]:
    """A model for each combination of the settings, by name. A list or range gives choices; any other value is fixed.

    >>> from river.time_series import HoltWinters
    >>> list(grid(HoltWinters, alpha=[0.1, 0.5], beta=0.01))
    ['HoltWinters:alpha=0.1', 'HoltWinters:alpha=0.5']
    """
    choices = {name: list(values) for name, values in settings.items() if isinstance(values, list | range)}
    return _named(model.__name__, lambda **chosen: model(**copy.deepcopy(settings | chosen)), choices)


def enrol(name: str, model: Any) -> Member:
    """Wrap a user's function, or a copy of their model."""
    if isinstance(model, type):
        raise InputError(f"expert {name!r} is a class; give an instance, such as {model.__name__}(...)")
    if isinstance(model, Expert | Pretrained | Vacancy):
        return Vacancy()
    if schedule := Refitted.of(model):
        return ViewRegression(BatchRegressor(schedule), "profile") if schedule.is_regressor else Statistical(schedule)
    if hasattr(model, "learn_one") and hasattr(final_step(model), "forecast"):
        return Forecasting(copy.deepcopy(model))
    if hasattr(model, "learn_one") and hasattr(final_step(model), "predict_one"):
        return RowRegression(copy.deepcopy(model))
    if not callable(model) or hasattr(model, "learn_one"):
        raise InputError(
            f"expert {name!r} is a {type(model).__name__}; give a river forecaster, regressor or a function, "
            "a scikit-learn regressor, or one of statsforecast's models"
        )
    signature = inspect.signature(model)
    positional = [p for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    needed = [p.name for p in positional if p.default is p.empty or p.name == "horizon"]
    if len(needed) == 2 or (len(needed) == 1 and needed[0] in HISTORY_NAMES):
        return HistoryFunction(model, takes_horizon=len(needed) == 2)
    if len(needed) == 1:
        return RowFunction(model)
    raise InputError(
        f"expert {name!r} takes {signature}; write f(history, horizon), f(history), or f(x) of a target's features"
    )


def _named(stem: str, make: Callable[..., Any], choices: dict[str, list[Any]]) -> dict[str, Any]:
    if not 0 < (size := math.prod(map(len, choices.values()))) <= MAX_EXPERTS:
        raise InputError(f"the grid of {stem} has {size} experts; give from 1 to {MAX_EXPERTS}")
    models = {}
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        label = ",".join(f"{name}={value}" for name, value in chosen.items())
        models[f"{stem}:{label}" if label else stem] = make(**chosen)
    return models


def _pretrained(family: str, items: list[str]) -> dict[str, Any]:
    """`issues` is left out of the names, so that stored forecasts outlast a change to it."""
    kind = PRETRAINED[family]
    choices = dict(_parse(family, {"model": None, **PRETRAINED_SETTINGS}, item) for item in items)
    issues = max(choices.pop("issues", ()), default=None)
    kind.check_installed()
    return _named(family, lambda **settings: kind(issues=issues, **settings), choices)


def _parse(family: str, settings: Mapping[str, Setting | None], item: str) -> tuple[str, list[Any]]:
    """A setting without bounds is text."""
    name, _, text = (part.strip() for part in item.partition("="))
    if name not in settings:
        raise InputError(f"expert {family} has no setting {name!r}; it has {', '.join(settings) or 'none'}")
    if (setting := settings[name]) is None:
        return name, text.split("|")
    default, low, high = setting
    kind = "a whole number" if isinstance(default, int) else "a number"
    mistake = InputError(f"{family}:{name} is {text!r}; give {kind} from {low:g} to {high:g}, or several joined by |")
    try:
        values = [type(default)(value) for value in text.split("|")]
    except ValueError:
        raise mistake from None
    if not all(low <= value <= high for value in values):
        raise mistake
    return name, values


def _from_file(path: Path, name: str) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"there is no file {path} to take the expert {name!r} from; check the path")
    try:
        # No importable module has this name, so cloudpickle stores what the file defines by value.
        defined = runpy.run_path(str(path), run_name="<experts>")
    except Exception as error:
        raise InputError(f"{path} raised {type(error).__name__}: {error}; mend it so that Python can run it") from error
    if name not in defined:
        public = ", ".join(key for key in defined if not key.startswith("_"))
        raise InputError(f"{path} defines no {name!r}; after the colon give one of: {public}")
    return dict(defined[name]) if isinstance(defined[name], dict) else {name: defined[name]}
