"""A summary in tables. A cell is plain text, or a pair of that and the number by which it sorts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aggregator.core.rounds import Records, Rounds
from aggregator.numerics import Floats
from aggregator.output.numbers import alike, duration
from aggregator.report import coming, forecasts
from aggregator.report.plots import ratio
from aggregator.report.standing import Standing, Summary, experts_of, rows_in_a_round
from aggregator.report.trace import Trace
from aggregator.report.vitals import Vitals, troubles
from aggregator.report.words import Measure, named

Table = dict[str, Any]
"""An `id`, a `title`, a `caption`, `columns` and `rows`. With `opens`, each row has figures and tables of its own."""
MAX_FUTURE = 5000
MAX_CASE_EXPERTS = 12
GRAVITY = {"stalled": 8, "error up": 8, "wild": 2, "absent": 2, "low coverage": 1, "no outcome yet": 0, "…": 0}
GRAVITY_OF_A_FAILURE = 32
"""How far each trouble or note moves a row up the table of many. Any other note tells of a failure."""


def table(key: str, title: str, caption: str, columns: Mapping[str, Sequence[Any]]) -> Table:
    """Columns that are blank in every row are left out."""
    used = {name: cells for name, cells in columns.items() if any(cells)}
    rows = list(map(list, zip(*used.values(), strict=True)))
    return {"id": key, "title": title, "caption": caption, "columns": list(used), "rows": rows}


def tables(summary: Summary, trace: Trace | None = None, standing: Standing | None = None) -> list[Table]:
    found = [_coming(summary), _yardsticks(summary, standing or Standing.of(summary, trace))]
    if trace and trace.has_scores:
        found.append(_worst(trace, summary))
    found += [_experts(summary, trace), _quantiles(summary), _contenders(summary)]
    return [one for one in found if one["rows"]]


def _coming(summary: Summary) -> Table:
    rows = coming.rows_of(summary)
    caption = f"The first {MAX_FUTURE:,} of {len(rows):,}." if len(rows) > MAX_FUTURE else ""
    texts = [coming.texts_of(row, None if "series" in row else summary["mae"]) for row in rows[:MAX_FUTURE]]
    names = dict.fromkeys(name for row in texts for name in row)
    return table("next", "Next forecasts", caption, {name: [row.get(name, "") for row in texts] for name in names})


def _yardsticks(summary: Summary, standing: Standing) -> Table:
    measure, duels = Measure.of(summary), standing.duels
    columns = {
        "Against": [duel.name.removeprefix("the ") for duel in duels],
        "Theirs": alike(measure.of_loss(duel.their_mean) for duel in duels),
        "Ours": alike(measure.of_loss(duel.our_mean) for duel in duels),
        "Change": [f"{measure.change(duel):+,.1%}" for duel in duels],
        "p": [_p_value(duel.p_value) for duel in duels],
        "Rounds": [f"{duel.rounds:,.0f}" for duel in duels],
    }
    return table("verdict", "The verdict in figures", f"{measure.heading}; lower is better.", columns)


def _experts(summary: Summary, trace: Trace | None) -> Table:
    measure, weights, duels = Measure.of(summary), summary["weights"], experts_of(summary, trace)
    names = sorted(summary["experts"], key=lambda name: -weights.get(name, 0))
    each = [duels.get(name) for name in names]
    columns = {
        "Expert": names,
        "Weight now": [f"{weights.get(name, 0):.1%}" for name in names],
        measure.heading: alike(duel and measure.of_loss(duel.their_mean) for duel in each),
        "Ours on its rounds": alike(duel and measure.of_loss(duel.our_mean) for duel in each),
        "Regret": alike(duel and duel.ours - duel.theirs for duel in each),
        "Rounds": [f"{duel.rounds if duel else 0:,.0f}" for duel in each],
    }
    levels = rows_in_a_round(summary)
    columns["Absent"] = [f"{math.ceil(summary['experts'][name]['absent'] / levels):,}" for name in names]
    columns["Wild"] = [f"{summary['experts'][name]['wild']:,}" for name in names]
    return table("experts", "Experts", "Each on the rounds that it took part in, warm-up included.", columns)


def _quantiles(summary: Summary) -> Table:
    levels = summary.get("quantiles", {})
    columns = {
        "Level": list(levels),
        "Outcomes at or below": [f"{found['coverage']:.1%}" for found in levels.values()],
        "Pinball loss": alike(found["mean_loss"] for found in levels.values()),
    }
    return table("quantiles", "Quantile levels", "", columns)


def _worst(trace: Trace, summary: Summary) -> Table:
    measure, cases = Measure.of(summary), trace.worst.cases()
    names = [trace.when(int(rounds.head["time"][0])) for rounds in cases]
    kind, heading, title = "issue", "From", "The issue from"
    if trace.worst.by_day:
        kind, heading, title = "day", "Day", "The day of"
        names = [name[: len("2024-01-31")] for name in names]
    errors = []
    for rounds in cases:
        rivals = np.column_stack([rounds.head["forecast"], rounds.rivals, rounds.head["mean"]])
        errors.append(_errors(rounds, rivals, trace, measure))
    columns: dict[str, Any] = {heading: names}
    for column, name in enumerate([measure.heading, *(f"Baseline {name}" for name in trace.baselines), "Plain mean"]):
        columns[name] = alike(row[column] for row in errors)
    if not trace.mixer.taus:
        columns["Bias"] = alike(_bias(rounds.head[np.isfinite(rounds.head["loss"])]) for rounds in cases)
    columns["Remark"] = ["without its suspect outcomes" if rounds.head["suspect"].any() else "" for rounds in cases]
    opens = [
        [forecasts.case(rounds, f"{title} {name}", trace, summary), _case(rounds, trace, measure)]
        for name, rounds in zip(names, cases, strict=True)
    ]
    return table("worst", f"The worst {kind}s", "By total loss. Choose one to see it.", columns) | {"opens": opens}


def _bias(head: Records) -> float:
    return float(np.mean(head["forecast"] - head["y"]))


def _errors(rounds: Rounds, given: Floats, trace: Trace, measure: Measure) -> list[float]:
    """The measure of each column of forecasts for these rounds."""
    counted = np.isfinite(given) & np.isfinite(rounds.head["loss"])[:, None]
    totals = trace.losses(rounds.head, given, counted).sum(axis=0)
    return list(measure.of_loss(ratio(totals, counted.sum(axis=0))).tolist())


def _case(rounds: Rounds, trace: Trace, measure: Measure) -> Table:
    weights = rounds.weights.mean(axis=0)
    shown = np.argsort(-np.abs(weights), kind="stable")[:MAX_CASE_EXPERTS]
    given = np.where(rounds.trust > 0, rounds.given, np.nan)[:, shown]
    remarks = np.where(rounds.wild.any(axis=0), "wild", np.where((rounds.trust == 0).any(axis=0), "absent", ""))
    columns = {
        "Expert": [trace.mixer.names[k] for k in shown],
        "Weight": [f"{weight:.1%}" for weight in weights[shown]],
        measure.heading: alike(_errors(rounds, given, trace, measure)),
        "Remark": remarks[shown].tolist(),
    }
    return table("case-experts", "Its leading experts", "", columns)


def contenders(summary: Summary) -> list[dict[str, Any]]:
    """The rules and then the oracles, each from the best, with a `kind`: ours, rule or oracle."""
    rules = [
        row | {"kind": "ours" if row["name"] == summary["rule"] else "rule"} for row in summary.get("comparison", ())
    ]
    oracles = [row | {"kind": "oracle"} for row in summary.get("oracles", ())]
    for row in oracles:
        if row.get("present", 0) < row.get("rounds", 0) and "expert" in row:
            row["name"] = "best expert, gaps filled"
    return sorted(rules + oracles, key=lambda row: (row["kind"] == "oracle", row["mean_loss"]))


def _contenders(summary: Summary) -> Table:
    measure, rows = Measure.of(summary), contenders(summary)
    columns = {
        "Rule or oracle": [row["name"] + " (this forecast)" * (row["kind"] == "ours") for row in rows],
        measure.heading: alike(measure.of_loss(row["mean_loss"]) for row in rows),
    }
    if not measure.pools_levels:  # the errors of all quantile levels together mean nothing
        columns |= {score.upper(): alike(row[score] for row in rows) for score in ("rmse", "mae")}
    columns |= {"p": [_p_value(row.get("p_value")) for row in rows], "Remark": list(map(_remark, rows))}
    caption = "On all rounds. p is against the plain mean. Oracles fill an expert's gaps with the mean of the others."
    return table("contenders", "Rules and oracles in figures", caption, columns)


def of_vitals(noun: str, each: Mapping[str, Vitals], now: float, notes: Mapping[str, str] | None = None) -> Table:
    """Many series or streams, those in trouble first. A note stands in place of the troubles."""
    wrong = {name: [notes[name]] if notes and name in notes else troubles(one, now) for name, one in each.items()}
    grave = {name: _gravity(wrong[name]) for name in each}
    names = sorted(each, key=lambda name: (-grave[name], -each[name].get("scaled_error", 0)))
    rows: list[Any] = [each[name] for name in names]

    def column(key: str, form: str) -> list[str]:
        return [format(row[key], form) if key in row else "" for row in rows]

    ages = [now - row["newest_outcome_seconds"] if "newest_outcome_seconds" in row else None for row in rows]
    columns: dict[str, Any] = {
        noun: names,
        "Attention": [[", ".join(wrong[name]), grave[name]] if wrong[name] else "" for name in names],
        "Scaled error": column("scaled_error", ",.2f"),
        "Recent over usual": column("recent_over_usual", ",.2f"),
        "Bias": column("bias", "+z,.1%"),
        "Coverage": column("coverage", ".0%"),
        "Newest outcome": [row.get("newest_outcome", "") for row in rows],
        "Age": ["" if age is None else [duration(age), round(age)] for age in ages],
        "Absent experts": [named(row["absent"]) if row.get("absent") else "" for row in rows],
        "Wild experts": [named(row["wild"]) if row.get("wild") else "" for row in rows],
    }
    caption = "Over each one's latest 400 times. Scaled error is the MAE over the mean change from a season before."
    return table("many", noun if noun.endswith("s") else f"{noun}s", caption, columns)


def _gravity(wrong: list[str]) -> int:
    return sum(GRAVITY.get(name, GRAVITY_OF_A_FAILURE) for name in wrong)


def _remark(row: Mapping[str, Any]) -> str:
    """What an oracle has chosen."""
    if "weights" in row and "note" not in row:
        leading = sorted(row["weights"].items(), key=lambda item: -abs(item[1]))
        return _first_few([f"{weight:.2f} {name}" for name, weight in leading if abs(weight) >= 0.005], ", ")
    if "sequence" in row:
        return _first_few([spell["expert"] for spell in row["sequence"]], " → ")
    return str(row.get("note") or row.get("expert", ""))


def _first_few(parts: list[str], separator: str) -> str:
    return separator.join(parts if len(parts) <= 3 else [*parts[:3], "…"])


def _p_value(p: float | None) -> Any:
    if p is None or math.isnan(p):
        return ""
    return ["< 0.001" if p < 0.001 else f"{p:.3f}", p]
