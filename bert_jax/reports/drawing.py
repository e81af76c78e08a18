"""Figures as PNG and PDF, sized for a paper."""

import io
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.colors import to_rgb
from matplotlib.patches import Polygon

from bert_jax.reports.blocks import Figure
from bert_jax.reports.formatting import with_interval
from bert_jax.reports.plots import COLOURS, DASHES, GREY, VERDICT_COLOURS, Axis, Chart, Forest, HeatMap, Series
from bert_jax.reports.study import Study

WIDTH = 6.5  # inches
TALLEST = 60
MOST_PIXELS = 4000  # down a PNG
LETTERS_ACROSS = 96
NAME_LETTERS = 26  # in a line
LONGEST_NAME = 4 * NAME_LETTERS
# Matplotlib's own font draws much of the world's writing as boxes. It has Latin, Greek and Cyrillic.
UNDRAWABLE = re.compile(r"[^ -~¡-ſΑ-ΡΣ-ώЀ-џ–-‡←-↓−]")
STYLE: Any = {
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "text.usetex": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # many venues refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
}
OPTIONS: dict[str, Any] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 2}},
    "pdf": {"metadata": {"CreationDate": None}},  # the same runs give the same bytes
}
MARKERS: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.4},
    "knots": {"linewidth": 1.4, "marker": "o", "markersize": 5},
    "dots": {"linewidth": 0, "marker": "o", "markersize": 3.2, "markerfacecolor": "none", "markeredgewidth": 0.7},
    "stopped": {"linewidth": 0.7, "marker": "x", "markersize": 5, "markevery": [-1], "clip_on": False},
}

Legible = Callable[[str], str]


def stand_ins(study: Study) -> dict[str, str]:
    """What the files call the names that they cannot draw."""
    values = dict.fromkeys(str(value) for arm in study.arms for value in arm.settings.values())
    names = {"value": list(values), "task": study.task_names, "arm": [arm.name for arm in study.arms]}
    return {
        name: f"{kind} {number}"
        for kind, own in names.items()
        for number, name in enumerate(own, 1)
        if UNDRAWABLE.search(name) or len(name) > LONGEST_NAME
    }


def legible(text: str, stand_ins: Mapping[str, str]) -> str:
    for name in sorted(stand_ins, key=len, reverse=True):
        text = text.replace(name, stand_ins[name])
    return UNDRAWABLE.sub("?", text)


def set_axis(axes: Any, side: str, axis: Axis, text: Legible) -> None:
    getattr(axes, f"set_{side}ticks")(list(axis.ticks), list(axis.ticks.values()))
    axes.set(**{f"{side}lim": (axis.low, axis.high), f"{side}label": textwrap.fill(text(axis.label), 44)})


def draw_series(axes: Any, line: Series, banded: bool) -> Any:
    if line.band and banded:
        outline = [*zip(line.x, line.band[0], strict=True), *zip(line.x[::-1], line.band[1][::-1], strict=True)]
        axes.add_artist(Polygon(outline, color=line.colour, alpha=0.16, linewidth=0, in_layout=False))
    dashes = {"dashes": line.dashes} if line.dashes else {}
    return axes.plot(line.x, line.y, color=line.colour, in_layout=False, **dashes, **MARKERS[line.kind])[0]


def draw_charts(canvas: Any, charts: list[Chart], text: Legible) -> float:
    """Side by side. Like the others, it returns the height that it needs."""
    crowded = sum(bool(line.band) for line in charts[0].series) > len(COLOURS) * len(DASHES)
    for axes, chart in zip(canvas.subplots(1, len(charts), sharey=True, squeeze=False).flat, charts, strict=True):
        keys = {line.name: draw_series(axes, line, not crowded) for line in chart.series}
        set_axis(axes, "x", chart.x, text)
        axes.grid(axis="y")
    set_axis(canvas.axes[0], "y", charts[0].y, text)
    keys.pop("", None)
    if crowded:  # styles repeat, so a legend could not tell the lines apart
        return 3.0
    labels = [text(name) for name in keys]
    sizes = sorted((len(label) + 8 for label in labels), reverse=True)  # a key and its gaps take about 8 letters
    columns = max(1, sum(total <= LETTERS_ACROSS for total in itertools.accumulate(sizes)))
    canvas.legend(keys.values(), labels, loc="outside lower center", ncols=columns, frameon=False)
    return (2.4 if charts[1:] else 3.0) + 0.18 * math.ceil(len(labels) / columns)


def draw_forest(canvas: Any, forest: Forest, text: Legible) -> float:
    axes, names = canvas.subplots(), [textwrap.fill(text(effect.name), NAME_LETTERS) for effect in forest.effects]
    axes.axvline(0, color="black", linewidth=0.8)
    if forest.margin:
        axes.axvspan(-forest.margin, forest.margin, color=VERDICT_COLOURS["equivalent"], alpha=0.1, linewidth=0)
    across = {"transform": axes.get_yaxis_transform(), "va": "center"}
    for row, (name, effect) in enumerate(zip(names, forest.effects, strict=True)):
        axes.text(-0.03, row, name, ha="right", **across)
        axes.text(
            1.03, row, f"{with_interval(effect.difference, True)}  {effect.verdict}", color=effect.colour, **across
        )
        if size := effect.difference:
            ends = [size.mean] * 2 if size.low is None else [size.low, size.high]
            axes.plot([ends[0], size.mean, ends[1]], [row] * 3, color=effect.colour, markevery=[1], **MARKERS["knots"])
    seeds = [(seed, row + 0.26) for row, effect in enumerate(forest.effects) for seed in effect.seeds]
    axes.plot(*zip(*seeds, strict=True), color=GREY, **MARKERS["dots"])
    for side, shift, align in ((f"← {forest.sides[0]}", -4, "right"), (f"{forest.sides[1]} →", 4, "left")):
        axes.annotate(side, (0, 1), (shift, 2), ("data", "axes fraction"), "offset points", ha=align, color=GREY)
    set_axis(axes, "x", forest.x, text)
    axes.set(yticks=[], ylim=(len(names) - 0.4, -0.5))
    axes.tick_params(labelsize=7.5)
    axes.spines["left"].set_visible(False)
    return 0.9 + len(names) * (0.18 + 0.12 * max(name.count("\n") + 1 for name in names))


def draw_heat_map(canvas: Any, grid: HeatMap, text: Legible) -> float:
    axes, size = canvas.subplots(), min(8.5, 42 / len(grid.columns))
    axes.pcolormesh([[to_rgb(tile.colour) for tile in row] for row in grid.tiles], edgecolors="#d0d5da", linewidth=0.5)
    for down, row in enumerate(grid.tiles):
        for across, tile in enumerate(row):
            axes.text(
                across + 0.5, down + 0.5, "\n".join(tile.lines), ha="center", va="center", size=size, in_layout=False
            )
    for side, field, values in (("x", grid.column_field, grid.columns), ("y", grid.row_field, grid.rows)):
        ticks = {place + 0.5: textwrap.fill(text(value), NAME_LETTERS - 8) for place, value in enumerate(values)}
        set_axis(axes, side, Axis(field, 0, len(values), ticks), text)
    axes.invert_yaxis()
    axes.set_title(text(grid.label), size="medium")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return 0.8 + 0.07 * size * len(grid.rows)


def draw(figure: Figure, stand_ins: Mapping[str, str]) -> Any:
    """The first view, and beside it the others that show the same scores against something else."""
    canvas, (first, *others) = matplotlib.figure.Figure(layout="constrained"), figure.views.values()

    def text(words: str) -> str:
        return legible(words, stand_ins)

    match first:
        case Chart():
            height = draw_charts(canvas, [first, *(c for c in others if isinstance(c, Chart) and c.y == first.y)], text)
        case Forest():
            height = draw_forest(canvas, first, text)
        case HeatMap():
            height = draw_heat_map(canvas, first, text)
    canvas.set_size_inches(WIDTH, min(height, TALLEST))
    return canvas


def figure_files(figure: Figure, stand_ins: Mapping[str, str]) -> Iterator[tuple[str, bytes]]:
    with matplotlib.rc_context(STYLE):
        canvas, contents = draw(figure, stand_ins), {kind: io.BytesIO() for kind in OPTIONS}
        canvas.get_layout_engine().execute(canvas)  # once, and without the trial drawing that savefig would make
        canvas.set_layout_engine(None)
        for kind, content in contents.items():
            canvas.savefig(content, format=kind, dpi=min(200, MOST_PIXELS // canvas.get_figheight()), **OPTIONS[kind])
    return ((f"{figure.name}.{kind}", content.getvalue()) for kind, content in contents.items())
