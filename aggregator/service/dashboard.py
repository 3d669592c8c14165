"""The report's view of one stream, and the table of all. Only streams that somebody looks at pay for their figures."""

import time
from typing import Any

from aggregator.output.numbers import counted, duration
from aggregator.report import view
from aggregator.report.tables import of_vitals
from aggregator.report.vitals import Vitals, troubles
from aggregator.service.apart import go_apart
from aggregator.service.monitor import Checked
from aggregator.service.pooled import Pooled
from aggregator.service.stream import Stream

READ_SECONDS = 0.2
"""A long history is read in turns of this length, so that the stream's own requests are not held up."""


class Page(view.View, total=False):
    version: str
    progress: float


class Health(Vitals):
    name: str
    troubles: list[str]
    is_current: bool


def of_stream(stream: Stream, seen: str, series: str) -> dict[str, Any]:
    """A `Page`: only its `version` if that has been seen, and only the `progress` while the history is being read."""
    go_apart()
    vitals, now = stream.vitals(series), time.time()
    version = f"{stream.journal.id}-{stream.journal.position}"
    if "stalled" in troubles(vitals, now):
        version += f"-{duration(now - vitals['newest_outcome_seconds'])}"
    if version == seen:
        return {"version": version}
    summary: dict[str, Any] = {"target": "outcome", **stream.summary(series)}
    if isinstance(stream, Pooled) and "series" in summary:
        return {"version": version, **view.of_many(summary, stream.vitals_of_each(), now)}
    watcher = stream.watch(series, READ_SECONDS)
    if not watcher.is_current:
        return {"progress": min(watcher.rounds_read / max(summary["scored"], 1), 0.99)}
    summary["next"] = stream.drawn_future(series)
    if stream.journal.epoch.get("cause") not in (None, "the first input"):
        summary["epochs"] = stream.drawn_epochs(series)
    return {"version": version, **view.of_one(watcher.trace, summary, vitals, now)}


def of_all(checked: Checked) -> Page:
    if not checked.vitals:
        return {"headline": ["No streams yet.", "Create one with PUT /streams/NAME, which you can try under API."]}
    now = time.time()
    notes = {
        name: "…" if name in checked.behind else "no outcome yet"
        for name, one in checked.vitals.items()
        if "newest_outcome" not in one
    }
    notes |= dict.fromkeys(checked.unreadable, "unreadable")
    troubled = sum(bool(one["troubles"]) for one in health(checked))
    headline = [
        f"{counted(len(checked.vitals), 'stream')}, of which {troubled:,} need{'s' * (troubled == 1)} attention."
    ]
    if checked.behind:
        headline.append(f"The figures of {len(checked.behind):,} are still being brought up to date.")
    table = of_vitals("Stream", checked.vitals, now, notes)
    return {"headline": headline, "attention": view.who_needs_attention(checked.vitals, now), "tables": [table]}


def health(checked: Checked) -> list[Health]:
    now = time.time()
    return [
        {
            "name": name,
            "troubles": (["unreadable"] if name in checked.unreadable else []) + troubles(one, now),
            "is_current": name not in checked.behind,
            **one,
        }
        for name, one in checked.vitals.items()
    ]
