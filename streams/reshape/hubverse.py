"""Hubverse model output, with the hub's target data, as a log with a column for each model."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from aggregator_errors import InputError
from streams.infer.issues import named_as_issue
from streams.reshape.long import HUB, first_of, load, pivot
from streams.reshape.versions import VERSIONS, packed
from streams.sources.base import SHORT_LOOK, Source, listing, quoted
from streams.table import Long, Reading
from streams.time.clock import Clock, Span, infer_step

TIMES = "target_end_date", "target_date", "date", "time_idx", "time"
OUTCOMES = "observation", "oracle_value", "y", "value"
TYPES = "quantile", "median", "mean"
SUFFIXES = ".csv", ".gz", ".parquet", ".arrow", ".feather"
_UNIT = re.compile(r"(?<![a-z])(wk|week|day|month)(?:ly)?(?![a-z])")
Open = Callable[[Any], Source]


def open_hub(given: Any, reading: Reading, open_source: Open) -> tuple[Source, Reading]:
    """`given` is one table, or a folder with a folder of files for each model. Also returns how to read the log."""
    long, notes = reading.long or Long(), list[str]()
    name, frame = _model_output(given, reading, open_source)
    frame, kind = _of_one_type(frame, long.output_type, name, notes)
    issued = [column for column in named_as_issue(frame) if _holds_dates(frame[column])]
    origin = reading.origin or next(iter(issued), None)
    time = reading.time[0] if reading.time else first_of(TIMES, frame)
    for column in filter(None, (origin, time, reading.series)):
        if column not in frame:
            raise InputError(f"{name} has no column {column!r}. Its columns are {listing(frame)}")
    if not origin or not (time or "horizon" in frame):
        raise InputError(
            f"{name}: name the date of each round with --origin, and the date that it is about with --time"
        )
    if (undated := _blank(frame[origin]) | _blank(frame[time or "horizon"])).all():
        raise InputError(f"{name} has no {kind} forecast with both its dates: choose another --output-type")
    if undated.any():
        notes.append(f"passed over {undated.sum():,} rows without a date")
    frame = frame[~undated]
    tasks = [column for column in frame if column not in {*HUB, "model_id", "horizon", origin, time, *issued, *TIMES}]
    varying = [column for column in tasks if column in ("location", reading.series) or frame[column].nunique() > 1]
    truth = open_source(long.outcomes)
    outcomes = _target_data(truth, reading, time, tasks)
    if lacking := [task for task in varying if task not in (*outcomes, "scenario_id") and frame[task].nunique() > 1]:
        raise InputError(f"{truth.name} lacks {listing(lacking)}: add it, or keep the forecasts for one value of it")

    log = frame.assign(origin=_dates(frame[origin], name))
    log["time"] = _dates(frame[time], name) if time else _after(log, _unit(given, log, outcomes, notes), name)
    log = log.merge(outcomes, how="left")
    if log["y"].isna().all():
        notes.append(f"no forecast has an outcome: the dates and {listing(varying)} of the two inputs never agree")
    elif "as_of" in log:
        notes.append(_on_versions(log, truth.name))
    if (log["time"] <= log["origin"]).any():
        _move_origins(log)
        notes.append(f"some dates forecast are not after {origin!r}, so those rounds' origins move back before them")
    if varying:
        log["series"] = functools.reduce(lambda a, b: a + "/" + b, (log[column].fillna("") for column in varying))
        notes.append(f"a series is one {' and '.join(map(repr, varying))}")
    series = ["series"] if varying else []
    keys = [*series, "origin", "time"]
    if kind == "quantile":
        keys.append("quantile")
        log["quantile"] = _numbers(log["output_type_id"], name)
    log = log.sort_values(keys, kind="stable")
    if VERSIONS in log:
        log[VERSIONS] = log[VERSIONS].fillna("[]").mask(log.duplicated([*series, "time"]))
    carried = [column for column in (VERSIONS, "late_by") if column in log]
    source = pivot(log, keys, "model_id", "value", "y", name, notes, carried)
    return source, replace(reading, target="y", time=("time",), origin="origin", series="series" if varying else None)


def _model_output(given: Any, reading: Reading, open_source: Open) -> tuple[str, Any]:
    import pandas as pd

    is_folder = isinstance(given, str | Path) and Path(given).is_dir()
    files = sorted(file for file in Path(given).rglob("*") if file.suffix.lower() in SUFFIXES) if is_folder else []
    frames, name = [], str(given)
    for file in files if is_folder else [given]:
        source = open_source(file)
        columns = source.sample.columns
        name = name if is_folder else source.name
        if lacking := sorted(({*HUB} if is_folder else {*HUB, "model_id"}) - columns.keys()):
            raise InputError(f"--outcomes goes with hubverse model output, and {source.name} lacks {listing(lacking)}")
        frame = load(source, [column for column in columns if column != "value"], ["value"], reading)
        frame = frame[frame["output_type"].isin(TYPES) | ~frame["output_type"].duplicated()]  # samples are most rows
        if "model_id" not in frame:
            frame = frame.assign(model_id=file.parent.name.removeprefix("model_id="))
        frames.append(frame)
    if not frames:
        raise InputError(f"{name} holds no .csv, .parquet or .arrow file: give the hub's model-output folder")
    return name, pd.concat(frames, ignore_index=True)


def _of_one_type(frame: Any, wanted: str | None, name: str, notes: list[str]) -> tuple[Any, str]:
    found = frame["output_type"].dropna().unique().tolist()
    kind = wanted or next((kind for kind in TYPES if kind in found), None)
    if kind is None or kind not in TYPES or kind not in found:
        raise InputError(
            f"{name} has the output types {listing(found)}: --output-type takes one that is among {listing(TYPES)}"
        )
    if others := [other for other in found if other != kind]:
        notes.append(f"the output type is {kind!r}; not used: {listing(others)}")
    return frame[frame["output_type"] == kind], kind


def _target_data(source: Source, reading: Reading, time: str | None, tasks: Sequence[str]) -> Any:
    """The hub's time series or oracle output: `time`, the task ids that it has, `y`, and any versions of that."""
    columns = source.sample.columns
    value = source.find_given(reading.target) or first_of(OUTCOMES, columns)
    date = time if time in columns else first_of(TIMES, columns)
    if not (value and date):
        raise InputError(
            f"{source.name} needs a column of dates, such as target_end_date, and one of outcomes: observation, "
            f"oracle_value, or what --target names. Its columns are {listing(columns)}"
        )
    keys = [column for column in tasks if column in columns]
    as_of = [column for column in named_as_issue(columns) if column not in (date, value, *keys)][:1]
    frame = load(source, [date, *keys, *as_of, *columns.keys() & {"output_type"}], [value], reading)
    if "output_type" in frame:
        frame = frame[frame["output_type"].isin([*TYPES, "sample"])]
    frame = frame.assign(time=_dates(frame[date], source.name), y=frame[value]).dropna(subset=["time", "y"])
    versioned = ["as_of"] if as_of and _holds_dates(frame[as_of[0]]) else []
    if versioned:
        frame["as_of"] = _dates(frame[as_of[0]], source.name).fillna(frame["time"])
    frame = frame[["time", *keys, *versioned, "y"]].drop_duplicates()
    if (twice := frame.duplicated(["time", *keys, *versioned])).any():
        place = ", ".join(map(quoted, frame[twice].iloc[0].drop("y")))
        raise InputError(
            f"{source.name} has two different outcomes for {place}: keep one, or give the forecasts the column that "
            "tells them apart"
        )
    return _with_versions(frame, ["time", *keys]) if versioned else frame


def _with_versions(frame: Any, keys: list[str]) -> Any:
    """A row for each outcome, with its last version as `y`, and the date of its first as `as_of`."""
    frame = frame.sort_values([*keys, "as_of"])
    frame = frame[~frame.duplicated(keys) | (frame["y"] != frame["y"].shift())]
    starts = np.flatnonzero(~frame.duplicated(keys))
    published, values = frame["as_of"].to_numpy().view(np.int64), frame["y"].to_numpy()
    outcomes = list(map(slice, starts, [*starts[1:], len(frame)]))
    versions = [packed(published[rows], values[rows]) for rows in outcomes]
    return frame.iloc[starts].assign(y=[values[rows][-1] for rows in outcomes], **{VERSIONS: versions})


def _on_versions(log: Any, name: str) -> str:
    if log["as_of"].min() <= log["origin"].max():
        return f"each round learns from the versions in {name} that were out by then, and is scored on the last"
    return (
        f"no outcome in {name} was out by the last round, so nothing is learned: give the target data with all its "
        "versions, or drop their dates to take each outcome as known on its own"
    )


def _move_origins(log: Any) -> None:
    """Horizon 0 is still forecast, so its outcome was not known, whatever the date of the round says."""
    day, moved, before = np.timedelta64(1, "D"), {}, None
    for stated, first in log.groupby("origin")["time"].min().items():
        # Rounds stay in order, so that one round's horizons change nothing in those before it.
        latest = first - day if before is None else max(first - day, before + day)
        before = moved[stated] = min(stated, latest)
    log["origin"] = log["origin"].map(moved).astype(log["time"].dtype)
    if (unknown := log["time"] <= log["origin"]).any():
        # Where a round could not move back far enough, its outcomes become known just after it instead.
        previous = log["origin"].map({later: earlier for earlier, later in pairwise(moved.values())})
        held_back = log[unknown & (log["time"] > previous)]
        until = log["time"].map(held_back.groupby("time")["origin"].max().to_dict())
        log["late_by"] = (until.astype(log["time"].dtype) - log["time"]).dt.total_seconds() + 1


def _blank(cells: Any) -> Any:
    return cells.isna() | cells.isin(["", "NA"])


def _holds_dates(cells: Any) -> bool:
    return bool(cells.dropna()[:SHORT_LOOK].astype(str).str.contains(r"\d[-/.]\d+[-/.]\d|\d{8}").any())


def _dates(cells: Any, name: str) -> Any:
    import pandas as pd

    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None).dt.as_unit("us")
    if (wrong := dates.isna() & ~_blank(cells)).any():
        raise InputError(f"{name}, column {cells.name!r}: {quoted(cells[wrong].iloc[0])} is not a date like 2024-01-31")
    return dates


def _numbers(cells: Any, name: str) -> Any:
    try:
        return cells.astype(float)
    except ValueError as fault:
        raise InputError(f"{name}, column {cells.name!r}: {fault}. Write a number there") from None


def _unit(given: Any, log: Any, outcomes: Any, notes: list[str]) -> Span | None:
    """What a horizon counts: the hub's `time_unit`, the unit in its targets' names, or the outcomes' step."""
    config = Path(given).resolve().parent / "hub-config" / "tasks.json" if isinstance(given, str | Path) else None
    stated = set(_time_units(config)) if config and config.is_file() else set(log.get("time_unit", ()))
    named = {word for target in set(log.get("target", ())) for word in _UNIT.findall(str(target))}
    step = infer_step(np.unique(outcomes["time"]).view(np.int64))
    for units, reason in (stated, "the hub's time_unit says"), (named, "the target's name says"):
        words = {word.replace("wk", "week") for word in units}
        if len(words) == 1:
            unit = Span.parse(f"1{words.pop()}")
            notes.append(f"a horizon counts steps of {unit}, as {reason}")
            return unit
    rounds = infer_step(np.unique(log["origin"]).view(np.int64))
    reach = max(_numbers(log["horizon"], "the forecasts").max(), 1) + 1
    if step and rounds and reach * step.seconds < rounds.seconds:
        raise InputError(
            f"a horizon may count steps of {step}, as the outcomes do, or of {rounds}, as the rounds do: add the "
            "column target_end_date, or give the model-output folder beside the hub's hub-config/tasks.json"
        )
    notes.append(f"a horizon counts steps of {step}, as the outcomes do")
    return step


def _time_units(config: Path) -> list[str]:
    found: list[Any] = []
    try:
        json.loads(config.read_bytes(), object_hook=lambda entry: found.append(entry.get("time_unit")))
    except ValueError as fault:
        raise InputError(f"cannot read {config}: {fault}") from None
    return [unit for unit in found if isinstance(unit, str)]


def _after(log: Any, unit: Span | None, name: str) -> Any:
    """The date that lies `horizon` units after each origin."""
    clock, horizons, times = Clock(unit), _numbers(log["horizon"], name), log["origin"].copy()
    for origin, rows in horizons.groupby(log["origin"]):
        times[rows.index] = clock.times(rows.to_numpy(np.int64), origin.value // 1000).view("M8[us]")
    return times
