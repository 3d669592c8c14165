"""`aggregator inspect`: how a file was read."""

import dataclasses
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aggregator.cli.common import say
from aggregator.cli.options import READING, File, Json, taking
from aggregator.errors import InputError
from aggregator.settings import FileSettings, ReplaySettings, RunSettings

if TYPE_CHECKING:
    from streams.survey import Survey
    from streams.table import Table

_MOST_COLUMNS_SHOWN = 60
_OF_LOGS = "origin", "model", "value", "quantile", "outcomes", "output_type", "ignore"


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Either(ReplaySettings, RunSettings):
    """Has the options of both commands, for `inspect` to choose from. It is never built."""


@taking(_Either, [*READING, "series", "step", "stamps", "resample", "missing", *_OF_LOGS])
def inspect(file: File, as_json: Json = False, **given: Any) -> None:
    """Show how a file is read: its columns and their roles, step, range, gaps and missing values."""
    from aggregator.engine.layout import Layout
    from streams.reshape.resample import Gathered, Periods
    from streams.survey import Survey

    settings = ReplaySettings.of(**given) if given.keys() & _OF_LOGS else RunSettings.of(**given)
    table = _read(file, settings)
    clock = Layout.of("", table.clock, table.stamps, settings).clock
    if isinstance(settings, RunSettings) and settings.resample:
        table = Gathered(table, Periods(clock, (settings.stamps or table.stamps) == "end"), settings.resample)
    survey = Survey.of(table, clock, step_is_given=settings.step is not None)
    facts = _facts(survey) | {"stamps": settings.stamps or table.stamps}
    say(*table.notes, *(f"series {name!r} is refused: {fault}" for name, fault in table.faults.items()))
    if survey.misfit:
        say(f"`run` refuses this file, since {survey.misfit}")
    print(json.dumps(facts, indent=2) if as_json else _describe(facts))


def _read(file: str, settings: FileSettings) -> "Table":
    """Read the file as `run` would, but look for a log's issue times too, and need no target."""
    from aggregator.runner.inputs import reading_of
    from streams.reader import read

    reading = dataclasses.replace(reading_of(settings), many=True, needs_target=False, lenient=True)
    try:
        return read(file, dataclasses.replace(reading, find_origin=True))
    except InputError as fault:
        if reading.find_origin or not Path(file).is_file():
            raise
        table = read(file, reading)
        table.notes.append(f"`replay` refuses this file: {fault}")
        return table


def _facts(survey: "Survey") -> dict[str, Any]:
    table, clock = survey.table, survey.clock
    roles = dict.fromkeys(table.time, "time")
    for name, role in ((table.origin, "origin"), (table.series, "series"), (table.target, "target")):
        if name:
            roles[name] = role
    roles |= {name: "number" for name in table.numeric if name not in roles} | dict.fromkeys(table.text, "text")
    gap_steps, gap_end = survey.longest_gap
    step = None if survey.misfit else clock.step
    return {
        "rows": survey.rows,
        "target": table.target,
        "values": survey.values if table.target else None,
        "sum": survey.total if table.target and math.isfinite(survey.total) else None,
        "first_value": survey.first and survey.first[1],
        "last_value": survey.last and survey.last[1],
        "step": step and str(step if clock.dated else step.micros),
        "step_seconds": step.seconds if step and clock.dated else None,
        "start": clock.text(survey.start) if survey.rows else None,
        "end": clock.text(survey.end) if survey.rows else None,
        "zone": clock.zone,
        "in_order": table.in_order,
        "series": len(survey.series),
        "gaps": survey.gaps,
        "missing_steps": survey.missing_steps,
        "longest_gap": {"steps": gap_steps, "until": clock.text(gap_end)} if gap_steps else None,
        "duplicate_times": survey.duplicates,
        "closed_rows": survey.closed,
        "repeated_hour_rows": survey.repeated,
        "columns": {name: {"role": role, "missing": survey.missing[name]} for name, role in roles.items()},
    }


def _describe(facts: dict[str, Any]) -> str:
    target, gaps = "not chosen: give --target", "none"
    if facts["target"]:
        target = f"{facts['target']}: {facts['values']:,} values"
    if facts["values"] and facts["sum"] is not None:
        target += ", sum {sum:.12g}, first {first_value:.12g}, last {last_value:.12g}".format(**facts)
    if facts["gaps"]:
        gaps = "{gaps:,}, of {missing_steps:,} steps in all".format(**facts)
        gaps += "; the longest has {steps:,} and ends at {until}".format(**facts["longest_gap"])
    lines = {
        "Rows": f"{facts['rows']:,}" + (f" in {facts['series']:,} series" if facts["series"] > 1 else ""),
        "Target": target,
        "Range": "{start} to {end}".format(**facts),
        "Step": facts["step"] or ("unknown: there is only one time" if facts["start"] == facts["end"] else "none fits"),
        "Zone": facts["zone"] or (facts["step_seconds"] and "none given: times are wall-clock readings"),
        "Stamps": facts["stamps"] and f"mark the {facts['stamps']} of each interval",
        "Gaps": gaps,
        "Duplicates": facts["duplicate_times"] and f"{facts['duplicate_times']:,} rows repeat the time before them",
        "Closed": facts["closed_rows"] and f"{facts['closed_rows']:,} outcomes are not in the calendar",
        "Autumn": facts["repeated_hour_rows"] and f"{facts['repeated_hour_rows']:,} rows in an hour that came twice",
    }
    columns = [(name, column["role"], f"{column['missing']:,}") for name, column in facts["columns"].items()]
    shown = [("Column", "Role", "Missing"), *columns[:_MOST_COLUMNS_SHOWN]]
    width = max(len(name) for name, _, _ in shown)
    text = [f"{label:<11}{value}" for label, value in lines.items() if value]
    text += ["", *(f"{name:<{width}}  {role:<6}  {missing:>9}" for name, role, missing in shown)]
    if len(columns) > _MOST_COLUMNS_SHOWN:
        text.append(f"and {len(columns) - _MOST_COLUMNS_SHOWN:,} more, which --json lists")
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in text)
