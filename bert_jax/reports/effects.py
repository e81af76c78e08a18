"""Figures of the answer: a forest plot of the differences, and the score against the settings that vary."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bert_jax.config.schema import FIELDS
from bert_jax.reports import metrics
from bert_jax.reports.blocks import Figure
from bert_jax.reports.comparison import Comparison, by_seed, is_comparable
from bert_jax.reports.formatting import ABSENT, with_interval
from bert_jax.reports.plots import GREY, VERDICT_COLOURS, Chart, Effect, Forest, HeatMap, Series, Tile, axis, tint
from bert_jax.reports.runs import is_number
from bert_jax.reports.statistics import paired_differences
from bert_jax.reports.study import Study
from bert_jax.reports.tables import verdict_cell

LOG_SCALE_FROM = 10  # the highest value of a setting over its lowest
TICK_GAP = 0.09  # of the axis
DEEPEST_TINT = 0.45  # black text stays legible on it


def label(comparison: Comparison, name: str) -> str:
    """A figure travels without its report, so its axis carries the warnings."""
    warnings = {
        "exploratory": comparison.is_exploratory(name),
        "chosen afterwards": name == comparison.primary.metric and comparison.primary.afterwards,
        "synthetic corpus": comparison.study.synthetic,
    }
    return f"{name} ({found})" if (found := ", ".join(filter(warnings.get, warnings))) else name


def forest(comparison: Comparison, name: str) -> Forest | None:
    margin = comparison.primary.margin if name == comparison.primary.metric else None
    effects, reach = [], [0.0, *([-margin, margin] if margin else [])]
    for outcome in comparison.outcomes[1:]:
        difference, seeds = outcome.scores[name].difference if name in outcome.scores else None, []
        if difference:
            seeds = paired_differences(by_seed(outcome.arm, name), by_seed(comparison.baseline.arm, name))
            reach += [*seeds, difference.low or 0, difference.high or 0]
        verdict = verdict_cell(comparison, outcome, name)
        text = verdict.text if verdict.text != ABSENT else "no verdict"
        effects.append(Effect(outcome.arm.name, difference, seeds, text, VERDICT_COLOURS.get(verdict.style, GREY)))
    if not any(effect.difference for effect in effects):
        return None
    sides = ("better", "worse") if metrics.lower_is_better(name) else ("worse", "better")
    reach += [-max(reach) / 4, -min(reach) / 4]  # zero is never at the edge
    x = axis(f"difference in {label(comparison, name)}", reach, lambda tick: f"{tick:+g}" if tick else "0", most=6)
    return Forest(x, effects, sides, margin)


def forest_figures(comparison: Comparison) -> Iterator[Figure]:
    views: dict[str, Any] = {name: plot for name in comparison.headlines if (plot := forest(comparison, name))}
    caption = (
        f'Each arm minus the baseline, "{comparison.baseline.arm.name}", paired by seed: the mean, its 95% interval, '
        "and each seed as a small ring."
    )
    if len(comparison.outcomes) > 2:
        caption += " Verdicts allow for the number of arms and intervals do not, so a verdict can be the more cautious."
    if comparison.primary.margin:
        caption += f" The shaded strip is the margin of ±{comparison.primary.margin:g} on {comparison.primary.metric}."
    if views:
        yield Figure("forest", caption, views)


def varied_axes(study: Study) -> dict[str, list[Any]]:
    """Each setting that the arms vary, to every arm's value. Settings that always change together are one axis."""
    derived = {"train.learning_rate": any(arm.rates_tried for arm in study.arms), "train.steps": study.equal_flops}
    by_pattern: dict[tuple[int, ...], dict[str, list[Any]]] = {}
    for name in dict.fromkeys(name for arm in study.arms for name in arm.settings if not derived.get(name)):
        values = [arm.settings.get(name, next(iter(arm.values(name)), ABSENT)) for arm in study.arms]
        if any(pattern := tuple(map(values.index, values))):
            by_pattern.setdefault(pattern, {})[name] = values
    return {
        ", ".join(group): [
            own[0] if len(own) == 1 else ", ".join(map(str, own)) for own in zip(*group.values(), strict=True)
        ]
        for group in by_pattern.values()
    }


def is_dose(field: str, values: list[Any]) -> bool:
    """Whether the values lie on a line. For some settings 0 is no amount, but "off" or "automatic"."""
    if field not in FIELDS or (0 in values and "; 0 " in FIELDS[field].metadata["help"]):
        return False
    return all(is_number(value) and not isinstance(value, bool) for value in values)


def dose_response(comparison: Comparison, name: str, field: str, values: list[float]) -> Chart:
    logarithmic = 0 < LOG_SCALE_FROM * min(values) <= max(values)
    places = [math.log(value) if logarithmic else value for value in values]
    arms = sorted(zip(places, comparison.outcomes, strict=True), key=lambda pair: pair[0])
    means = {place: outcome.scores[name].value for place, outcome in arms if name in outcome.scores}
    dots = [(place, score) for place, outcome in arms for score in by_seed(outcome.arm, name).values()]
    low = [mean.mean if mean.low is None else mean.low for mean in means.values()]
    high = [mean.mean if mean.high is None else mean.high for mean in means.values()]
    x = replace(axis(field + " (log scale)" * logarithmic, places), ticks={})
    for place, value in sorted(zip(places, values, strict=True)):
        if all(x.share(place) - x.share(tick) > TICK_GAP for tick in x.ticks):
            x.ticks[place] = f"{value:,.8g}"
    series = [
        Series("mean, with its 95% interval", [*means], [m.mean for m in means.values()], (low, high), kind="knots"),
        Series("one seed", [dot[0] for dot in dots], [dot[1] for dot in dots], colour=GREY, kind="dots"),
    ]
    if places[0] in means:
        level = [means[places[0]].mean] * 2
        series.append(Series("baseline", [x.low, x.high], level, colour=GREY, dashes=(1, 2)))
    return Chart(x, axis(label(comparison, name), [*low, *high, *series[1].y]), series)


def heat_map(comparison: Comparison, name: str, axes: dict[str, list[Any]]) -> HeatMap:
    scores = [outcome.scores.get(name) for outcome in comparison.outcomes]
    gains = [score.difference.mean if score and score.difference else 0.0 for score in scores]
    tiles, largest = {}, max(map(abs, gains)) or 1.0
    for outcome, score, gain, *place in zip(comparison.outcomes, scores, gains, *axes.values(), strict=True):
        if score:
            colour = VERDICT_COLOURS["better" if (gain < 0) == metrics.lower_is_better(name) else "worse"]
            lines = [f"{score.value.mean:.3f}", verdict_cell(comparison, outcome, name).text]
            lines[1:1] = [with_interval(score.difference, signed=True)] if score.difference else []
            tiles[*place] = Tile(lines, tint(colour, DEEPEST_TINT * abs(gain) / largest))
    levels = {field: sorted({*own}) if is_dose(field, own) else [*dict.fromkeys(own)] for field, own in axes.items()}
    first, second = levels
    down, across = sorted(levels, key=lambda field: -len(levels[field]))  # the longer runs down, to fit a narrow page
    cells = [[{down: row, across: column} for column in levels[across]] for row in levels[down]]
    grid = [[tiles.get((cell[first], cell[second]), Tile([ABSENT])) for cell in row] for row in cells]
    return HeatMap(down, across, [*map(str, levels[down])], [*map(str, levels[across])], grid, label(comparison, name))


def response_figures(comparison: Comparison) -> Iterator[Figure]:
    """A curve for one numeric axis, or a heat map for two that mostly fill their grid."""
    axes, arms = varied_axes(comparison.study), comparison.study.arms
    names = [
        name
        for name in comparison.headlines
        if sum(name in outcome.scores for outcome in comparison.outcomes) > 1
        and all(is_comparable(name, arm, arms[0]) for arm in arms)
    ]
    if not names or len(set(zip(*axes.values(), strict=True))) < len(arms):
        return
    if len(axes) == 1 and is_dose(*(dose := next(iter(axes.items())))):
        caption = "The score against the setting. The band is over each arm's own seeds, unpaired: "
        caption += "judge differences by the paired intervals above."
        yield Figure("response", caption, {name: dose_response(comparison, name, *dose) for name in names})
    elif len(axes) == 2 and len(arms) >= max(4, math.prod(len({*own}) for own in axes.values()) * 2 / 3):
        caption = "Each arm's mean, its difference from the baseline and its verdict. Green is a gain and orange a "
        caption += "loss, deeper for a larger one, whether or not it is conclusive."
        yield Figure("response", caption, {name: heat_map(comparison, name, axes) for name in names})
