"""Learning curves, as one PNG."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_jax.reports.blocks import Image
from bert_jax.reports.formatting import abbreviated
from bert_jax.reports.runs import Run, is_number
from bert_jax.reports.study import Arm, Study

TUNING_LOSSES = ("tune/mlm_loss", "tune/clm_loss", "tune/rtd_loss")
TRAINING_LOSS = "train/loss"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 1)))
REFERENCE_STYLE: dict[str, Any] = {"color": "#666666", "linestyle": ":", "linewidth": 1.2}
LONGEST_LABEL = 44
LEGEND_LETTERS = 96  # across the figure; a key and its gaps take about 8


def points(run: Run, key: str) -> dict[int, tuple[float, float]]:
    """Step to (tokens, value)."""
    return {line["step"]: (line["tokens"], line[key]) for line in run.log if is_number(line.get(key))}


def band(runs: Sequence[Run], key: str) -> np.ndarray:
    """Rows of tokens, mean, lowest and highest over seeds, at each step that one of them logged."""
    by_step: dict[int, list[tuple[float, float]]] = {}
    for run in runs:
        for step, point in points(run, key).items():
            by_step.setdefault(step, []).append(point)
    columns = []
    for step in sorted(by_step):
        tokens, values = zip(*by_step[step], strict=True)
        columns.append((sum(tokens) / len(tokens), sum(values) / len(values), min(values), max(values)))
    return np.array(columns, dtype=float).reshape(-1, 4).T


def panels(study: Study) -> list[str]:
    """The tuning half's losses, and the training loss where a run has none of them."""
    logged = [{key for key in (*TUNING_LOSSES, TRAINING_LOSS) if points(run, key)} for run in study.started]
    keys = [key for key in TUNING_LOSSES if any(key in found for found in logged)]
    return [*keys, TRAINING_LOSS] if not keys or {TRAINING_LOSS} in logged else keys


def frequency_levels(study: Study, key: str) -> list[float]:
    """The loss of word frequencies alone on each exam, for a panel that shows the prediction of tokens."""
    runs = study.started if key in ("tune/mlm_loss", "tune/clm_loss") else []
    return sorted({round(loss, 3) for run in runs for _, loss in points(run, "tune/unigram_loss").values()})


def fits_legend(name: str) -> bool:
    """Matplotlib's own font draws much of the world's writing as boxes."""
    return name.isascii() and name.isprintable() and len(name) <= LONGEST_LABEL


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index // len(COLOURS) % len(DASHES)]}


def draw_arm(axes: Any, arm: Arm, key: str, style: dict[str, Any]) -> None:
    tokens, mean, low, high = band(arm.finished, key)
    axes.plot(tokens, mean, linewidth=1.8, marker="o" if len(tokens) == 1 else "", **style)
    axes.fill_between(tokens, low, high, color=style["color"], alpha=0.18, linewidth=0)
    for run in arm.started:
        if not run.result and points(run, key):  # apart from the mean, which would jump where the run ends
            axes.plot(*band([run], key)[:2], linewidth=0.8, marker="x", markevery=[-1], **style)


def draw_panel(axes: Any, study: Study, key: str) -> None:
    for index, arm in enumerate(study.arms):
        draw_arm(axes, arm, key, line_style(index))
    for level in frequency_levels(study, key):
        axes.axhline(level, **REFERENCE_STYLE)
    axes.set_ylabel("training loss" if key == TRAINING_LOSS else f"{key.removeprefix('tune/')}, tuning half")
    axes.set_xlabel("tokens of the synthetic corpus" if study.synthetic else "tokens")
    axes.xaxis.set_major_formatter(lambda tokens, _: abbreviated(tokens))
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#ececec")
    axes.set_axisbelow(True)
    if not any(points(run, key) for run in study.started):
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "No step has been logged.", ha="center", transform=axes.transAxes)


def draw(study: Study) -> Any:
    """A matplotlib Figure."""
    from matplotlib.figure import Figure  # slow to import, and only needed where files are written
    from matplotlib.lines import Line2D

    keys = panels(study)
    # Matplotlib hides a label that starts with an underscore; the number prevents that too.
    labels = [f"{n}: {arm.name}" if fits_legend(arm.name) else f"arm {n}" for n, arm in enumerate(study.arms, 1)]
    handles = [Line2D([], [], linewidth=1.8, **line_style(index)) for index in range(len(labels))]
    if any(frequency_levels(study, key) for key in keys):
        labels.append("word frequencies alone")
        handles.append(Line2D([], [], **REFERENCE_STYLE))
    columns = max(1, min(len(labels), LEGEND_LETTERS // (max(map(len, labels)) + 8)))
    figure = Figure(figsize=(8, 3.9 * len(keys) + 0.24 * math.ceil(len(labels) / columns)), layout="constrained")
    for axes, key in zip(figure.subplots(len(keys), squeeze=False).flat, keys, strict=True):
        draw_panel(axes, study, key)
    legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def caption(study: Study) -> str:
    text = "Loss against non-padding tokens. A line is the mean over seeds; its band spans the lowest and highest."
    if any(not run.result for run in study.started):
        text += " A thin line that ends in a cross is a run that failed or has not finished."
    if TRAINING_LOSS in panels(study):
        text += " Training loss is on each arm's own objective and masks, so it cannot rank arms."
    unlabelled = [f' Arm {n} is "{arm.name}".' for n, arm in enumerate(study.arms, 1) if not fits_legend(arm.name)]
    return text + "".join(unlabelled)


def learning_curves(study: Study) -> Image:
    png = io.BytesIO()
    draw(study).savefig(png, format="png", dpi=180, metadata={"Software": None})
    return Image("curves.png", caption(study), png.getvalue())
