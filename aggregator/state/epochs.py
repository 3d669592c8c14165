"""Epochs: the settings, the layout and the code under which a stretch of a stream's facts was made."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any, NamedTuple, NotRequired, TypedDict

from aggregator import __version__
from aggregator.engine.layout import Layout
from aggregator.engine.series import Plan, job_type
from aggregator.errors import InputError
from aggregator.losses import CustomLoss, Loss
from aggregator.rules.base import Rule
from aggregator.settings import PoolSettings, Settings
from aggregator.state import code
from streams.store import Fact, Journal

IDENTITY = "target", "time", "tz", "step", "stamps", "resample", "origin", "quantile", "series"
"""The settings that say what the stored rows mean. All others may change."""


class Change(NamedTuple):
    name: str
    was: Any
    now: Any

    def __str__(self) -> str:
        return f"{self.name} from {_shown(self.was)} to {_shown(self.now)}"


class Epoch(TypedDict):
    release: str
    settings: dict[str, Any]
    layout: NotRequired[dict[str, Any]]
    """What the first input showed. A stream of posted forecasts has none."""
    experts: NotRequired[list[str]]
    code: NotRequired[str]
    own_code: NotRequired[str | None]
    cause: NotRequired[str]
    era: NotRequired[int]
    """Counts changes of settings and rewinds. What was learned in an earlier era is not used."""
    rewinds: NotRequired[list[tuple[int, int, str | None]]]
    """Each one's position in the journal, its moment and its series."""


def of_settings(settings: Settings) -> Epoch:
    return {"release": __version__, "settings": settings.plain()}


def with_own_code(stored: dict[str, Any], loss: Loss | None, rule: Rule | None = None) -> dict[str, Any]:
    """Stored settings, with the loss and the rule that the user has passed again."""
    if stored["loss"] == CustomLoss.name and loss is None:
        raise InputError("this state was saved with a loss of your own, which is not stored: pass it as loss=")
    return stored | {"loss": loss or stored["loss"], "rule": rule or stored["rule"]}


def enter(journal: Journal, plan: Plan) -> tuple[Plan, list[Change]]:
    """Begin an epoch if the settings or the code have changed. Returns the plan to follow, and the changes."""
    settings, earlier = plan.settings, journal.epoch
    layout, changes = plan.layout, list[Change]()
    epoch = earlier | of_settings(settings)
    is_resumed = "layout" in earlier
    if is_resumed:
        stored = settings.respelled(earlier["settings"])
        layout, changes = _continued(journal, stored, plan)
        if not changes:
            epoch["settings"] = stored
    own_experts = settings.models if isinstance(settings, PoolSettings) else {}
    epoch["layout"], epoch["experts"] = layout.as_json(), list(code.default_pool(settings) | own_experts)
    epoch["code"], epoch["own_code"] = code.ours(settings), code.users(settings)
    if changes:
        begin_era(journal, epoch, said(changes))
    elif any(earlier.get(name) != epoch[name] for name in ("code", "own_code")):
        journal.begin(epoch | {"cause": "other code" if is_resumed else "the first input"})
    return Plan(settings, layout), changes


def _continued(journal: Journal, stored: dict[str, Any], plan: Plan) -> tuple[Layout, list[Change]]:
    """The stored layout with the plan's columns, and the changes of settings. A change of identity is refused."""
    columns = {role: getattr(plan.layout, role) for role in ("known", "forecasts", "baselines", "static")}
    layout = dataclasses.replace(Layout.from_json(journal.epoch["layout"]), **columns)
    with_step = layout.with_step(layout.clock.step or plan.layout.clock.step)
    changes = changed_settings(stored, plan.settings, with_step)
    forbidden = differences(_identity(layout), _identity(plan.layout))
    forbidden += [change for change in changes if change.name in IDENTITY]
    if forbidden:
        name, was, now = forbidden[0]
        raise InputError(
            f"{journal.store.name} was started with {name} {_shown(was)}, and this run has {_shown(now)}. The "
            "target, the clock and the series key cannot change: use the same, or a new state file"
        )
    # A single series must learn again from the step that it began with. Each of many has its own stored.
    return with_step if plan.settings.series else layout, changes


def begin_era(journal: Journal, epoch: dict[str, Any], cause: str) -> None:
    journal.begin(epoch | {"cause": cause, "era": journal.epoch.get("era", 0) + 1})


def changes_since_start(journal: Journal, series: str = "") -> Iterator[tuple[Fact, str]]:
    """For each epoch that followed an issue of this series, its first issue and its cause."""
    first = next(journal.read(["issues"], series), None)
    for epoch in journal.read(["epoch"], start=first.position) if first else ():
        if issue := next(journal.read(["issues"], series, epoch.position), None):
            yield issue, json.loads(epoch.payload).get("cause", "")


def by_time(journal: Journal, series: str = "") -> dict[int, str]:
    """The causes of the epochs that followed this series' first issue, by the first time that each forecast."""
    return {issue.earliest or 0: cause for issue, cause in changes_since_start(journal, series)}


def said(changes: list[Change]) -> str:
    return f"changed {'; '.join(map(str, changes))}"


def changed_settings(stored: dict[str, Any], settings: Settings, layout: Layout | None) -> list[Change]:
    """The settings that mean something else than they did. With a layout, lengths such as 24 and 1d may be equal."""
    given = settings.plain()
    if stored == given or not (layout and layout.clock.step):
        return differences(stored, given)
    resolve = job_type(settings).resolve  # type: ignore[arg-type]
    changes = differences(resolve(stored, layout), resolve(given, layout))
    return [Change(name, stored[name], given[name]) for name, _, _ in changes if stored[name] != given[name]]


def differences(stored: dict[str, Any], given: dict[str, Any]) -> list[Change]:
    return [Change(name, stored[name], value) for name, value in given.items() if stored[name] != value]


def _identity(layout: Layout) -> dict[str, Any]:
    times = "with a zone" if layout.clock.zone else "without a zone" if layout.clock.dated else "without dates"
    return {"target": layout.target, "times": times, "origin column": layout.origin, "quantile column": layout.quantile}


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value)) or "none"
    return "none" if value in (None, {}) else str(value)
