"""Logs with a row for each model, turned into the usual column for each. That takes memory for the whole log."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from aggregator_errors import InputError
from streams.arrow import matches, normalized, to_text
from streams.infer import issues, roles
from streams.infer.numbers import Numbers, is_numeric
from streams.sources import formats
from streams.sources.base import Chunk, Source, folded, listing, quoted
from streams.table import Reading

MODELS = "model", "model_id", "model_name", "expert", "forecaster"
VALUES = "forecast", "prediction", "yhat", "y_hat", "y_pred", "pred", "value"
HUB = {"output_type", "output_type_id", "value"}
MAX_CELLS = 500_000_000


def first_of(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The column that has the earliest of the wanted names, in any letter case."""
    labels = {folded(name): name for name in names}
    return next((labels[name] for name in wanted if name in labels), None)


def may_be_long(names: Collection[str], reading: Reading) -> bool:
    long = reading.long
    return long is not None and bool(long.model or long.value or long.outcomes or first_of(MODELS, names))


def widened(source: Source, reading: Reading) -> Source:
    """The source itself, unless it is a long log."""
    columns, long = source.sample.columns, reading.long
    if long is None or not may_be_long(columns, reading):
        return source
    target = source.find_given(reading.target)
    model = source.find_given(long.model) or first_of(MODELS, columns)
    value = source.find_given(long.value) or first_of(VALUES, columns.keys() - {target})
    if not (long.model or long.value or (model and value and not is_numeric(columns[model]))):
        return source
    if not (model and value):
        raise InputError(f"{source.name}: name the column of models with --model, and that of forecasts with --value")
    series = source.find_given(reading.series) or roles.find_series(source, target)
    origin = source.find_given(reading.origin)
    taken = target, series, origin, model, value
    time = roles.find_time(source, reading.time, taken)
    if not origin:
        time, origin = issues.find_origin(source, time, taken, reading)
    level = source.find_given(long.quantile) or first_of(["quantile"], columns)
    keys = [name for name in (series, origin, *time, level, issues.find_lead(list(columns))) if name]
    numeric = [name for name in columns if name not in (*keys, model, value) and is_numeric(columns[name])]
    if not time:
        raise InputError(f"{source.name} has a row for each model, so it needs a column of times: name it with --time")
    if not (target := target or roles.find_target(numeric)):
        raise roles.no_target(source, numeric)
    frame = load(source, [*keys, model], [target, value], reading, partial(_data_rows, source, model, time[0]))
    return pivot(frame, keys, model, value, target, source.name, source.notes)


def _data_rows(source: Source, model: str, time: str, chunk: Chunk) -> Chunk:
    """Without notes, units and totals, which have neither a model nor a time."""
    is_data = matches(to_text(chunk.columns[model]), ".") | matches(to_text(chunk.columns[time]), r"\d")
    if not is_data.all():
        source.note(f"passed over rows that have neither a {model!r} nor a time")
    return chunk.where(is_data)


def load(
    source: Source,
    text: Sequence[str],
    numeric: Sequence[str],
    reading: Reading,
    select: Callable[[Chunk], Chunk] = lambda chunk: chunk,
) -> Any:
    """Columns of a source as a pandas frame, with the rows that `select` leaves. Times that have a type keep it."""
    import pandas as pd

    if source.live:
        raise InputError(f"{source.name}: a log with a row for each model must be complete, so give it as a file")
    numbers = Numbers(source, source.sample, list(numeric), reading.decimal, missing=reading.missing)
    parts = []
    for chunk in map(select, source.chunks(list(dict.fromkeys([*text, *numeric])))):
        cells = {name: chunk.columns[name] for name in text}
        cells = {name: c if pa.types.is_timestamp(c.type) else normalized(c, "NFC") for name, c in cells.items()}
        parts.append(pa.table(cells).to_pandas().assign(**{name: numbers.convert(chunk, name) for name in numeric}))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*text, *numeric])


def pivot(
    frame: Any,
    keys: list[str],
    model: str,
    value: str,
    target: str,
    name: str,
    notes: list[str],
    carried: Sequence[str] = (),
) -> Source:
    """A row for each set of keys, in order of first appearance, with its outcome and a column for each model.

    The columns that are `carried` keep the value of each set's first row.
    """
    import pandas as pd

    def where(row: int) -> str:
        return ", ".join(f"{key} {quoted(frame[key].iloc[row])}" for key in keys)

    if (blank := frame[model].fillna("").eq("").to_numpy()).any():
        raise InputError(f"{name}: a row for {where(blank.argmax())} has no {model!r}: name its model")
    groups = frame.groupby(keys, sort=False, dropna=False)
    rows = groups.ngroup().to_numpy()
    columns, models = pd.factorize(frame[model], sort=True)
    if groups.ngroups * len(models) > MAX_CELLS:
        raise InputError(f"{name} has {len(models):,} models in {model!r}, too many for its rows: check --model")
    if (twice := pd.Index(rows * len(models) + columns).duplicated()).any():
        raise InputError(
            f"{name}: {quoted(models[columns[twice.argmax()]])} has two forecasts for {where(twice.argmax())}. "
            "Remove one, or name the column that tells them apart with --series, --origin or --quantile"
        )
    outcomes = groups[target].first().to_numpy()
    if (differs := (frame[target].notna() & (frame[target] != outcomes[rows])).to_numpy()).any():
        raise InputError(f"{name}: the models' rows for {where(differs.argmax())} differ in {target!r}: keep one value")
    cells = np.full((groups.ngroups, len(models)), np.nan)
    cells[rows, columns] = frame[value]
    _, firsts = np.unique(rows, return_index=True)
    wide = frame[[*keys, *carried]].iloc[firsts].reset_index(drop=True)
    wide[target] = outcomes
    labels = [f"expert:{label}" if label in wide else label for label in models]
    wide = pd.concat([wide, pd.DataFrame(cells, columns=labels)], axis=1)
    source = formats.open_frame(wide, f"{name} (with a column for each model)")
    source.notes += [*notes, f"each row has one {model!r} and its {value!r}, and is placed by {listing(keys)}"]
    return source
