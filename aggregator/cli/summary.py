"""The summary of `run` and `replay`, for a forecaster to read at a glance."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from aggregator.output.numbers import number
from streams.sources.base import listing

MOST_EXPERTS, MOST_FORECASTS = 12, 6
Summary = dict[str, Any]


def show(summary: Summary, file: TextIO) -> None:
    console = Console(file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 120)
    scores = [_scores(summary), _experts(summary), Text("\n".join(_regret(summary)))] if summary["scored"] else []
    remarks = Text("\n".join(_remarks(summary)))
    for part in (
        Text("\n".join(_headline(summary))),
        *scores,
        *_coverage(summary),
        *_series(summary),
        remarks,
        *_next(summary),
    ):
        if not isinstance(part, Text) or part:
            console.print(part)
            console.print()


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Columns that are blank in every row are left out."""
    used = [i for i in range(len(header)) if any(row[i] for row in rows)]
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i in used:
        drawn.add_column(header[i], justify="right" if i else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_printable(row[i])) for i in used))
    return drawn


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _headline(summary: Summary) -> Iterator[str]:
    for file, columns in summary.get("empty_joins", {}).items():
        yield _printable(f"Absent: {listing(columns)}, since {file} has no rows.")
    yield _printable(
        f"{summary['target']}: {summary['rounds']:,} rounds, {len(summary['experts'])} experts, "
        f"rule {summary['rule']}, {summary['loss']} loss."
    )
    if "series" in summary:
        leaning = ", which learn from each other" if summary["borrow"] else ""
        yield f"{len(summary['series']):,} series{leaning}. Losses are over all their rounds; weights are their mean."
    yield f"Timing: {summary['timing']}. Times mark the {summary['stamps']} of their interval."
    if unfinished := summary.get("unfinished"):
        yield f"T{unfinished[1:]}."
    if newest := summary.get("newest_outcome"):
        age = summary.get("newest_outcome_age_seconds")
        yield f"Newest outcome: {newest}" + (
            f", {age / 3600:,.1f} h old at {summary['as_of']}." if age is not None else "."
        )


def _scores(summary: Summary) -> Table:
    def row(name: str, scores: Summary, note: str = "") -> list[str]:
        mean, loss = summary["plain_mean_loss"], scores["mean_loss"]
        gain = (
            f"{loss / mean - 1:+.1%}"
            if mean > 0 and scores.get("rounds", everywhere) == everywhere and not math.isclose(loss, mean)
            else ""
        )
        errors = ["" if pools_levels else number(scores.get(error)) for error in ("rmse", "mae")]
        return [name, number(loss), gain, *errors, note]

    def verdict(p_value: float | None) -> str:
        return "" if p_value is None else f"{'more than' if p_value < 0.05 else 'within'} noise (p={p_value:.2g})"

    def alongside(rounds: int, our_loss: float) -> str:
        return f"ours on its {rounds:,} rounds: {number(our_loss)}" if rounds < everywhere else ""

    everywhere = summary["scored"]
    pools_levels = everywhere > summary["rounds"]  # the errors of all quantile levels together mean nothing
    if compared := summary.get("comparison"):
        rows = [row(rule["name"], rule, verdict(rule["p_value"])) for rule in compared]
        rows += [row(oracle["name"], oracle, "in hindsight") for oracle in summary["oracles"]]
    else:
        ours = {name: summary[name] for name in ("mean_loss", "rmse", "mae")}
        rows = [row(summary["rule"], ours), row("plain mean", {"mean_loss": summary["plain_mean_loss"]})]
        if regrets := summary["regret"]["experts"]:
            best = max(regrets, key=lambda name: (summary["experts"][name]["rounds"] >= everywhere / 2, regrets[name]))
            scores = summary["experts"][best]
            if scores["rounds"]:
                note = alongside(scores["rounds"], scores["mean_loss"] + regrets[best] / scores["rounds"])
                rows.append(row(f"best expert: {best}", scores, note))
    listed = {rule["name"] for rule in compared or ()}
    for name, rival in summary["rivals"].items():
        rows += [] if name in listed else [row(name, rival, alongside(rival["rounds"], rival["our_mean_loss"]))]
    return table(["forecast", "mean loss", "vs mean", "RMSE", "MAE", ""], rows)


def _experts(summary: Summary) -> Table:
    weights, regrets, experts = summary["weights"], summary["regret"]["experts"], summary["experts"]
    names = sorted(experts, key=lambda name: (-abs(weights.get(name, 0)), -regrets.get(name, -math.inf)))
    rows = [
        [
            name,
            f"{weights.get(name, 0):.3f}",
            number(experts[name]["mean_loss"]),
            number(regrets.get(name)),
            *(f"{experts[name][count]:,}" if experts[name][count] else "" for count in ("absent", "wild")),
        ]
        for name in names[:MOST_EXPERTS]
    ]
    if len(names) > MOST_EXPERTS:
        rows.append([f"{len(names) - MOST_EXPERTS} more in --json", *[""] * 5])
    return table(["expert", "weight", "mean loss", "regret", "absent", "wild"], rows)


def _regret(summary: Summary) -> Iterator[str]:
    regret = summary["regret"]
    ranks = (f"{float(share):.0%}: {number(value)}" for share, value in regret["quantiles"].items())
    yield "Regret is our total loss minus an expert's; below 0, we did better."
    yield f"Quantile regret, against the best {'; '.join(ranks)}."
    owner = summary["rule"].partition(":")[0]
    for share, bound in regret["bounds"].items():
        mean, limit = number(bound["mean"]), number(bound["bound"])
        yield f"Mean regret over the best {float(share):.0%}: {mean}; {owner}'s bound: {limit}."


def _coverage(summary: Summary) -> Iterator[Table | Text]:
    if intervals := summary["intervals"]:
        rows = [
            [f"{level}%", f"{found['coverage']:.1%}", number(found["mean_width"]), number(found["interval_score"])]
            for level, found in intervals.items()
        ]
        yield table(["interval", "coverage", "mean width", "interval score"], rows)
    if quantiles := summary.get("quantiles"):
        levels = list(quantiles.items())
        shown = levels[:: len(levels) // 12 + 1]
        rows = [[level, f"{found['coverage']:.1%}", number(found["mean_loss"])] for level, found in shown]
        yield table(["quantile", "outcomes at or below", "pinball loss"], rows)
        yield Text(f"Weighted interval score: {number(summary['weighted_interval_score'])}.")


def _series(summary: Summary) -> Iterator[Table | Text]:
    for order, names in summary.get("worst", {}).items():
        rows = [
            [name, f"{one['rounds']:,}", number(one["mean_loss"]), number(one["plain_mean_loss"])]
            for name in names
            for one in [summary["series"][name]]
        ]
        yield table([f"worst series {order.replace('_', ' ')}", "rounds", "mean loss", "plain mean's"], rows)
    if failed := summary.get("failed"):
        yield Text(_printable(f"{len(failed):,} series failed: {listing(failed)}. --json has every reason."))


def _remarks(summary: Summary) -> Iterator[str]:
    experts = summary["experts"]
    for name, expert in experts.items():
        if expert.get("raised"):
            yield _printable(f"{name} raised on {expert['raised']:,} forecasts and was absent: {expert['error'][:200]}")
    for count, why in (
        ("cold", "while warming up, unsuited or not given"),
        ("diverged", "after diverging"),
        ("wild", "as wild"),
    ):
        if troubled := [f"{name} ({expert[count]:,})" for name, expert in experts.items() if expert.get(count)]:
            more = f" and {len(troubled) - 4} more" if len(troubled) > 4 else ""
            yield _printable(f"Absent {why}: {', '.join(troubled[:4])}{more}.")
    for name, share in summary.get("slow_experts", {}).items():
        yield _printable(f"{name} is slow: it took {share:.0%} of the experts' time.")
    for name, count in summary.get("missing_known", {}).items():
        if count:
            yield _printable(f"{name} was missing for {count:,} forecasts, which were made without it.")
    yield from _set_aside(summary)
    counts = {
        "regrets exceeded the stated range and were clipped, so there is no bound": summary.get("clipped_regrets"),
        "rounds had fewer experts than iprod's size, so its cap did not hold": summary.get("uncapped_rounds"),
        "outcomes were revised": summary["revised_outcomes"],
        "rounds were not scored: no expert was present, or the loss is undefined": summary["unscored"],
    }
    yield from (f"{count:,} {what}." for what, count in counts.items() if count)


def _set_aside(summary: Summary) -> Iterator[str]:
    if count := summary["set_aside"]["count"]:
        raw = number(summary["raw"]["mean_loss"])
        yield f"Outcomes set aside: {count:,}. The scores leave out those never confirmed; the raw mean loss is {raw}."
    for one in summary["set_aside"]["values"][-3:]:
        yield _printable(f"  {one.get('series', '')} {one['time']}: {one['value']:g}, {one['cause']}.")


def _next(summary: Summary) -> Iterator[Table]:
    if forecasts := summary["next"]:
        names = [name for name in forecasts[0] if name not in ("series", "time", "lead")]
        rows = [
            [f"{row.get('series', '')} {row['time']}".strip(), *(_cell(name, row[name]) for name in names)]
            for row in forecasts
        ]
        if len(rows) > MOST_FORECASTS + 1:
            rows[MOST_FORECASTS - 1 : -1] = [[f"{len(rows) - MOST_FORECASTS} more", *[""] * len(names)]]
        yield table(["next", *names], rows)


def _cell(column: str, value: float | None) -> str:
    return f"{value:g}" if column == "quantile" else number(value)
