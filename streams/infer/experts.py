"""Which numeric columns of a log are no point forecasts: its times, counters, quantiles and bookkeeping."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from streams.infer.issues import LEAD_NAME
from streams.infer.numbers import plain_numbers
from streams.sources.base import SHORT_LOOK, UNNAMED, Chunk, folded

_LEVEL = r"(0?\.\d+|\d\d(\.\d+)?)"
_NO_EXPERT = re.compile(
    r"origin|cutoff|forecast|revised_y|late_by|series"
    r"|id|.*[_ ]id|index|idx|level_0|__index_level_\d+__|row|round|step|period"
    r"|(row|obs|time)[_ ]?(no|num|number|idx|index)"
    r"|t|time|ds|year|quarter|month|week|weekday|day|hour|minute|dow|doy|epoch|(.*[_ .])?(date|datetime|timestamp)"
    r"|(hour|day|week|month)[_ ]?of[_ ]?(day|week|month|year)|(iso|epi|decimal)[_ ]?(week|year)"
    rf"|quantile|(lo|hi)_.*|(.*[-_ .])?((lo|hi|lower|upper|q|ql|p|quantile)[-_ ]?{_LEVEL}%?|lower|upper|lwr|upr)"
    r"|0\.\d+|[\d.]+%|.*-(lo|hi|q)-[\d.]+"
)
_QUANTILE_OF = re.compile(rf"(.+?)[-_ .](q|ql|p|quantile)[-_ ]?{_LEVEL}%?")
_TIME_WORD = re.compile(r"time|date|year|period|origin|issue")
_FEWEST_COUNTED, _FEWEST_LEVELS = 20, 3


def is_no_expert(name: str, beside: Collection[str] = ()) -> bool:
    """By its name. A ledger puts `expert:` before the names that would mislead."""
    label = folded(name)
    if (quantile := _QUANTILE_OF.fullmatch(label)) and _gives_only_quantiles(quantile[1], beside):
        return False
    if re.fullmatch(r".*[^\d.][1-9]\d", name) and name[:-2] + "9" in beside:  # p10 after p9 is only the tenth
        return False
    is_role = _NO_EXPERT.fullmatch(label) or LEAD_NAME.fullmatch(label) or name.startswith(UNNAMED)
    return bool(is_role) and not label.startswith("expert:")


def _gives_only_quantiles(model: str, names: Collection[str]) -> bool:
    """Such a model has no other way to take part, and its levels are a family of cautious and bold experts."""
    own = [label for label in map(folded, names) if label.startswith(model)]
    return len(own) >= _FEWEST_LEVELS and all(map(_QUANTILE_OF.fullmatch, own))


def find_counters(sample: Chunk, names: Sequence[str], target: str | None) -> list[str]:
    """The columns that count the rows or the time, whatever their names. Beside a target that only rises, none does."""
    if target is None or len(sample) < _FEWEST_COUNTED:
        return []
    moves = {name: np.diff(plain_numbers(sample.columns[name][:SHORT_LOOK])) for name in (*names, target)}
    if not (moves[target] < 0).any():
        return []
    timed = [name for name in names if _TIME_WORD.search(folded(name)) and (moves[name] >= 0).all()]
    return [name for name in names if (moves[name] == 1).all() or (name in timed and moves[name].any())]
