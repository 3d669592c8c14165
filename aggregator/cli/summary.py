"""The summary of `run` and `replay`, for a forecaster to read at a glance."""

import math
from collections.abc import Iterator
from typing import Any, TextIO

from rich.table import Table
from rich.text import Text

from aggregator.cli.terminal import console_on, paragraph, table
from aggregator.output.numbers import number
from streams.sources.base import listing

MOST_EXPERTS, MOST_FORECASTS, MOST_LEVELS, MOST_ABSENT = 12, 6, 12, 4
ABSENCES = {"cold": "while warming up, unsuited or not given", "diverged": "after diverging", "wild": "as wild"}
Summary = dict[str, Any]


def show(summary: Summary, file: TextIO) -> None:
    parts: list[Table | Text] = [paragraph(*_headline(summary))]
    if summary["scored"]:
        parts += [_scores(summary), _experts(summary), paragraph(*_regret(summary))]
    parts += [*_coverage(summary), *_series(summary)]
    if remarks := list(_remarks(summary)):
        parts.append(paragraph(*remarks))
    console = console_on(file)
    for part in *parts, *_next(summary):
        console.print(part)
        console.print()


def _headline(summary: Summary) -> Iterator[str]:
    for file, columns in summary.get("empty_joins", {}).items():
        yield f"Absent: {listing(columns)}, since {file} has no rows."
    yield (
        f"{summary['target']}: {summary['rounds']:,} rounds, {len(summary['experts'])} experts, "
        f"rule {summary['rule']}, {summary['loss']} loss."
    )
    if "series" in summary:
        leaning = ", which learn from each other" if summary["borrow"] else ""
        yield f"{len(summary['series']):,} series{leaning}. Losses are over all their rounds; weights are their mean."
    yield f"Timing: {summary['timing']}. Times mark the {summary['stamps']} of their interval."
    if unfinished := summary.get("unfinished"):
        yield f"{unfinished[0].upper()}{unfinished[1:]}."
    if newest := summary.get("newest_outcome"):
        seconds = summary.get("newest_outcome_age_seconds")
        age = "" if seconds is None else f", {seconds / 3600:,.1f} h old at {summary['as_of']}"
        yield f"Newest outcome: {newest}{age}."


def _scores(summary: Summary) -> Table:
    """Ours beside the plain mean's, the rivals' and either the other rules' and the oracles', or the best expert's."""
    all_rounds, plain_loss = summary["scored"], summary["plain_mean_loss"]
    pools_levels = all_rounds > summary["rounds"]  # the errors of all quantile levels together mean nothing

    def row(name: str, scores: Summary, note: str = "") -> list[str]:
        loss = scores["mean_loss"]
        is_comparable = plain_loss > 0 and scores.get("rounds", all_rounds) == all_rounds
        change = f"{loss / plain_loss - 1:+.1%}" if is_comparable and not math.isclose(loss, plain_loss) else ""
        errors = ["" if pools_levels else number(scores.get(error)) for error in ("rmse", "mae")]
        return [name, number(loss), change, *errors, note]

    def ours_on(rounds: int, our_loss: float) -> str:
        return f"ours on its {rounds:,} rounds: {number(our_loss)}" if rounds < all_rounds else ""

    if compared := summary.get("comparison", []):
        rows = [row(rule["name"], rule, _significance(rule["p_value"])) for rule in compared]
        rows += [row(oracle["name"], oracle, "in hindsight") for oracle in summary["oracles"]]
    else:
        ours = {name: summary[name] for name in ("mean_loss", "rmse", "mae")}
        rows = [row(summary["rule"], ours), row("plain mean", {"mean_loss": plain_loss})]
        if best := _best_expert(summary):
            expert = summary["experts"][best]
            our_loss = expert["mean_loss"] + summary["regret"]["experts"][best] / expert["rounds"]
            rows.append(row(f"best expert: {best}", expert, ours_on(expert["rounds"], our_loss)))
    listed = {rule["name"] for rule in compared}
    for name, rival in summary["rivals"].items():
        if name not in listed:
            rows.append(row(name, rival, ours_on(rival["rounds"], rival["our_mean_loss"])))
    return table(["forecast", "mean loss", "vs mean", "RMSE", "MAE", ""], rows)


def _significance(p_value: float | None) -> str:
    return "" if p_value is None else f"{'more than' if p_value < 0.05 else 'within'} noise (p={p_value:.2g})"


def _best_expert(summary: Summary) -> str | None:
    """The one with the greatest regret, if possible among those that took part in half the rounds."""
    regrets = summary["regret"]["experts"]
    rounds = {name: count for name in regrets if (count := summary["experts"][name]["rounds"])}
    return max(rounds, key=lambda name: (rounds[name] >= summary["scored"] / 2, regrets[name]), default=None)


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
        shown = levels[:: len(levels) // MOST_LEVELS + 1]
        rows = [[level, f"{found['coverage']:.1%}", number(found["mean_loss"])] for level, found in shown]
        yield table(["quantile", "outcomes at or below", "pinball loss"], rows)
        yield Text(f"Weighted interval score: {number(summary['weighted_interval_score'])}.")


def _series(summary: Summary) -> Iterator[Table | Text]:
    for order, names in summary.get("worst", {}).items():
        rows = []
        for name in names:
            one = summary["series"][name]
            rows.append([name, f"{one['rounds']:,}", number(one["mean_loss"]), number(one["plain_mean_loss"])])
        yield table([f"worst series {order.replace('_', ' ')}", "rounds", "mean loss", "plain mean's"], rows)
    if failed := summary.get("failed"):
        yield paragraph(f"{len(failed):,} series failed: {listing(failed)}. --json has every reason.")


def _remarks(summary: Summary) -> Iterator[str]:
    experts = summary["experts"]
    for name, expert in experts.items():
        if expert.get("raised"):
            yield f"{name} raised on {expert['raised']:,} forecasts and was absent: {expert['error'][:200]}"
    for cause, why in ABSENCES.items():
        if absent := [f"{name} ({expert[cause]:,})" for name, expert in experts.items() if expert.get(cause)]:
            more = f" and {len(absent) - MOST_ABSENT} more" if len(absent) > MOST_ABSENT else ""
            yield f"Absent {why}: {', '.join(absent[:MOST_ABSENT])}{more}."
    for name, share in summary.get("slow_experts", {}).items():
        yield f"{name} is slow: it took {share:.0%} of the experts' time."
    for name, count in summary.get("missing_known", {}).items():
        if count:
            yield f"{name} was missing for {count:,} forecasts, which were made without it."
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
        yield f"  {one.get('series', '')} {one['time']}: {one['value']:g}, {one['cause']}."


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
