"""Figures with a line for each arm: learning curves, and accuracy by position."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bert_jax.reports import statistics
from bert_jax.reports.blocks import Figure
from bert_jax.reports.fairness import exam_of
from bert_jax.reports.formatting import abbreviated, time_unit
from bert_jax.reports.plots import COLOURS, DASHES, GREY, Chart, Series, axis
from bert_jax.reports.runs import Run, is_number
from bert_jax.reports.study import Study

TOKEN_LOSSES = ("tune/mlm_loss", "tune/clm_loss")
TUNING_LOSSES = (*TOKEN_LOSSES, "tune/rtd_loss")
TRAINING_LOSS = "train/loss"
POSITION_GROUPS = 16  # one position has too few targets to show anything but noise

Points = dict[int, tuple[float, float]]  # x and y, by a key that seeds share


def line_style(index: int) -> dict[str, Any]:
    return {"colour": COLOURS[index % len(COLOURS)], "dashes": DASHES[index // len(COLOURS) % len(DASHES)]}


def over_seeds(name: str, seeds: Sequence[Points], **style: Any) -> list[Series]:
    """The mean, in a band from the lowest seed to the highest. Empty if there are no points."""
    keys = sorted({key for points in seeds for key in points})
    xs, ys = ([[points[key][side] for points in seeds if key in points] for key in keys] for side in (0, 1))
    x, y, band = [*map(statistics.mean, xs)], [*map(statistics.mean, ys)], ([*map(min, ys)], [*map(max, ys)])
    return [Series(name, x, y, band, kind="line" if keys[1:] else "knots", **style)] if keys else []


def logged(run: Run, key: str, counter: str = "step", unit: float = 1) -> Points:
    return {line["step"]: (line.get(counter, 0) / unit, line[key]) for line in run.log if is_number(line.get(key))}


def loss_keys(study: Study) -> list[str]:
    """The tuning half's losses, and the training loss where there are none, or a run has finished without."""
    keys = [key for key in (*TUNING_LOSSES, TRAINING_LOSS) if any(logged(run, key) for run in study.started)]
    all_sat = all(any(logged(run, key) for key in TUNING_LOSSES) for run in study.finished)
    return keys[:1] + [key for key in keys[1:] if key != TRAINING_LOSS or not all_sat]


def loss_lines(study: Study, key: str, counter: str, unit: float) -> Iterator[Series]:
    for index, arm in enumerate(study.arms):
        yield from over_seeds(arm.name, [logged(run, key, counter, unit) for run in arm.finished], **line_style(index))
        for run in arm.started:  # apart from the mean, which would jump where such a run ends
            if not run.result and (points := logged(run, key, counter, unit)):
                x, y = zip(*points.values(), strict=True)
                yield Series("" if arm.finished else arm.name, x, y, kind="stopped", **line_style(index))


def learning_curves(study: Study, key: str, counter: str, label: str, unit: float) -> Chart:
    lines, runs = list(loss_lines(study, key, counter, unit)), study.started if key in TOKEN_LOSSES else []
    levels = sorted({round(loss, 3) for run in runs for _, loss in logged(run, "tune/unigram_loss").values()})
    # A run that blows up leaves by the top, and does not flatten the rest.
    reach = [value for line in lines for side in line.band or [(line.y[0], min(line.y))] for value in side]
    title = "training loss" if key == TRAINING_LOSS else f"{key.removeprefix('tune/')}, tuning half"
    x = axis(label, [0, *(max(line.x) for line in lines)], abbreviated, pad=0, most=5)
    y = axis(title + " (synthetic corpus)" * study.synthetic, [*reach, *levels])
    series = [replace(line, y=[min(value, y.high) for value in line.y]) for line in lines]
    series += [Series("word frequencies alone", [0, x.high], [at, at], colour=GREY, dashes=(1, 2)) for at in levels]
    return Chart(x, y, series)


def curve_figures(study: Study) -> Iterator[Figure]:
    longest = max((line.get("seconds", 0) for run in study.started for line in run.log[-1:]), default=0)
    clock = time_unit(longest)
    counters = {"tokens": ("tokens", "tokens", 1), "FLOPs": ("flops", "FLOPs", 1), "time": ("seconds", *clock)}
    if study.equal_flops:
        counters = {"FLOPs": counters["FLOPs"]} | counters
    for index, key in enumerate(loss_keys(study)):
        caption = "A line is the mean over seeds, and its band spans the lowest and highest. Tokens leave out padding, "
        caption += "and time leaves out compilation, exams and saves."
        if any(not run.result and logged(run, key) for run in study.started):
            caption += " A thin line that ends in a cross is a run that failed or has not finished."
        if key in (TRAINING_LOSS, "tune/rtd_loss"):
            caption += " Each arm sets itself this task, so its loss cannot rank arms."
        elif len({exam_of(run) for run in study.started}) > 1:
            caption += " The arms sat different exams, so these losses cannot rank them."
        name = f"curves_{key.replace('/', '_')}" if index else "curves"
        yield Figure(name, caption, {view: learning_curves(study, key, *how) for view, how in counters.items()})


def by_position(run: Run, size: int) -> Points:
    """The accuracy over the targets of each `size` positions, at their mean position."""
    found = run.result.get("by_position") or {"accuracy": [], "targets": []}
    groups: dict[int, list[tuple[float, float, int]]] = {}
    for position, (accuracy, count) in enumerate(zip(found["accuracy"], found["targets"], strict=True)):
        if is_number(accuracy) and count:
            groups.setdefault(position // size, []).append((position * count, accuracy * count, count))
    totals = {key: map(sum, zip(*group, strict=True)) for key, group in groups.items()}
    return {key: (positions / count, right / count) for key, (positions, right, count) in totals.items()}


def position_figures(study: Study) -> Iterator[Figure]:
    length = max((len((run.result.get("by_position") or {}).get("targets", [])) for run in study.finished), default=0)
    size = math.ceil(length / POSITION_GROUPS)
    series = []
    for index, arm in enumerate(study.arms):
        series += over_seeds(arm.name, [by_position(run, size) for run in arm.finished], **line_style(index))
    if not series:
        return
    reach = [value for line in series for side in line.band or () for value in side]
    y = axis("token accuracy" + " (synthetic corpus)" * study.synthetic, reach, pad=0.1)
    caption = f"Accuracy on the exam by position in the row{f', {size} positions at a time' * (size > 1)}. "
    caption += "A line is the mean over seeds, and its band spans the lowest and highest."
    if len({(exam_of(run), run.config["objective.token"]) for run in study.finished}) > 1:
        caption += " The arms' targets differ, so compare the shapes of the lines and not their heights."
    yield Figure("positions", caption, {"position": Chart(axis("position in the row", [0, length], pad=0), y, series)})
