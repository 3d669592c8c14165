"""Look at a stored job, and rewind it. Neither needs the user's code, and neither learns anything."""

import json
from typing import Any

from aggregator.core.rounds import EARLIEST
from aggregator.engine.events import moment_of
from aggregator.engine.layout import Layout
from aggregator.engine.series import Plan, Series
from aggregator.errors import InputError, choices
from aggregator.settings import JobSettings, PipelineSettings, PooledSettings, ReplaySettings, RunSettings
from aggregator.state import epochs, facts
from aggregator.state.job import StoredJob
from aggregator.state.record import Archive, Record
from streams.store import Journal

JOBS: dict[str, type[JobSettings]] = {
    kind.kind: kind for kind in (RunSettings, ReplaySettings, PipelineSettings, PooledSettings)
}
_CODE = "rule", "loss", "prior", "experts", "default_experts"
"""The settings that may name the user's code. They are left out here, so that none is loaded."""


def describe(journal: Journal) -> dict[str, Any]:
    """Settings, epochs and series, as plain data."""
    epoch, stored = journal.epoch, _stored(journal)
    history = (json.loads(fact.payload) for fact in journal.read(["epoch"]))
    return {
        "kind": journal.kind,
        "target": stored and stored.plan.layout.target,
        "settings": epoch.get("settings", {}),
        "epochs": [{"release": one["release"], "cause": one.get("cause", "its creation")} for one in history],
        "series": {name: _figures(stored, name) for name in stored.steps} if stored else {},
    }


def rewind(journal: Journal, to: Any, only: str | None = None) -> dict[str, Any]:
    """Go back to before anything later than this time was observed or issued. Returns how much is undone."""
    if not (stored := _stored(journal)):
        raise InputError("only a job that has been given rows with times can be rewound")
    if only is not None and only not in stored.steps:
        raise InputError(f"--series: there is no series {only!r}; {choices(only, list(stored.steps))}")
    layout, names = stored.plan.layout, list(stored.steps) if only is None else [only]
    moment = layout.moment(to, "--to")
    superseded = withdrawn = 0
    for name in names:
        series = _restored(stored, name)
        for update in filter(None, map(series.post, series.take([moment_of("rewind", moment)]))):
            superseded += update.superseded.size
            withdrawn += update.amended.size
        stored.past(name).facts.extend(facts.of_series(series.facts or [], series.book))
    stored.end_input(0, series=names)
    rewinds = [*journal.epoch.get("rewinds", ()), (journal.position, moment, only)]
    time = layout.clock.text(moment)
    cause = f"rewound {only} to {time}" if only else f"rewound to {time}"
    epochs.begin_era(journal, journal.epoch | {"rewinds": rewinds}, cause)
    return {"to": time, "superseded_rounds": superseded, "reopened_rounds": withdrawn}


def _stored(journal: Journal) -> StoredJob | None:
    if "layout" not in journal.epoch:
        return None
    kind = JOBS[journal.kind]
    plain = {name: value for name, value in kind.respelled(journal.epoch["settings"]).items() if name not in _CODE}
    return StoredJob(journal, Plan(kind(**plain), Layout.from_json(journal.epoch["layout"])), to_learn=False)


def _restored(stored: StoredJob, name: str) -> Series:
    past = stored.past(name)._replace(checkpoint=None)
    series = past.open(name)
    series.archive = Archive(past.facts, series)
    return series


def _figures(stored: StoredJob, name: str) -> dict[str, Any]:
    series = _restored(stored, name)
    book, job = series.book, series.job
    superseded = Record(stored.past(name).facts).superseded.size
    moments = {"newest_outcome": job.newest_outcome, "last_origin": book.recent().head["origin"].max(initial=EARLIEST)}
    return {
        "rounds": book.issued - superseded,
        "open": book.open.size,
        "superseded": superseded,
        **{what: job.clock.text(moment) if moment > EARLIEST else None for what, moment in moments.items()},
        "held": list(map(job.clock.text, job.held.times)),
    }
