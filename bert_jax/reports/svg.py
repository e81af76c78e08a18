"""Plots for the page. Places are percentages, so a plot fills any width and its text keeps its size."""

from collections.abc import Iterable, Iterator
from html import escape

from bert_jax.reports.formatting import with_interval
from bert_jax.reports.plots import Axis, Chart, Effect, Forest, HeatMap, Plot, Series

RADII = {"knots": 5, "dots": 2.5}


def dot(kind: str, x: str, y: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{RADII[kind]}"/>'


def across(axis: Axis, value: float) -> str:
    return f"{100 * axis.share(value):.2f}"


def down(axis: Axis, value: float) -> str:
    return f"{100 - 100 * axis.share(value):.2f}"


def upright(x: str, style: str) -> str:
    return f'<line class="{style}" x1="{x}%" x2="{x}%" y2="100%"/>'


def x_axis(axis: Axis) -> str:
    ticks = "".join(f'<text x="{across(axis, x)}%" y="17">{escape(text)}</text>' for x, text in axis.ticks.items())
    return f'<div class="x"><svg>{ticks}</svg>{escape(axis.label)}</div>'


def paint(line: Series) -> str:
    dashes = " ".join(str(2 * length) for length in line.dashes) or "none"
    return f'class="{line.kind}" style="color:{line.colour};--dashes:{dashes}"'


def series_svg(chart: Chart, line: Series) -> Iterator[str]:
    def places(values: Iterable[float]) -> list[str]:
        return [f"{across(chart.x, x)},{down(chart.y, y)}" for x, y in zip(line.x, values, strict=True)]

    points = places(line.y)
    yield f'<g {paint(line)}><title>{escape(line.name)}</title><svg viewBox="0 0 100 100" preserveAspectRatio="none">'
    if line.band:
        yield f'<polygon points="{" ".join(places(line.band[0]) + places(line.band[1])[::-1])}"/>'
    yield f'<polyline points="{" ".join(points)}"/></svg>'
    for x, y in (point.split(",") for point in {"line": [], "stopped": points[-1:]}.get(line.kind, points)):
        cross = f'<svg x="{x}%" y="{y}%"><path d="M-4-4l8 8m0-8l-8 8"/></svg>'
        yield cross if line.kind == "stopped" else dot(line.kind, f"{x}%", f"{y}%")
    yield "</g>"


def chart_html(chart: Chart) -> Iterator[str]:
    indent = max(map(len, chart.y.ticks.values())) + 1.5
    yield f'<div class="y">{escape(chart.y.label)}</div><div class="chart" style="margin-left:{indent}ch">'
    yield f'<svg class="area" role="img" aria-label="{escape(chart.y.label)} against {escape(chart.x.label)}">'
    for tick, text in chart.y.ticks.items():
        y = down(chart.y, tick)
        yield f'<line class="grid" x2="100%" y1="{y}%" y2="{y}%"/><text x="-8" y="{y}%" dy=".35em">{text}</text>'
    for line in chart.series:
        yield from series_svg(chart, line)
    yield f'</svg>{x_axis(chart.x)}</div><ul class="legend">'
    for name, line in {line.name: line for line in chart.series if line.name}.items():
        mark = dot(line.kind, "12", "6") if line.kind in RADII else ""
        yield f'<li><svg><g {paint(line)}><polyline points="0,6 24,6"/>{mark}</g></svg>{escape(name)}</li>'
    yield "</ul>"


def effect_svg(x: Axis, effect: Effect) -> Iterator[str]:
    if size := effect.difference:
        yield '<g class="dots">' + "".join(dot("dots", f"{across(x, seed)}%", "78%") for seed in effect.seeds) + "</g>"
        yield f'<g class="knots" style="color:{effect.colour}">' + dot("knots", f"{across(x, size.mean)}%", "45%")
        if size.low is not None and size.high is not None:
            yield f'<line x1="{across(x, size.low)}%" x2="{across(x, size.high)}%" y1="45%" y2="45%"/>'
        yield "</g>"


def forest_html(forest: Forest) -> Iterator[str]:
    x, zero = forest.x, across(forest.x, 0)
    ground = "".join(upright(across(x, tick), "grid") for tick in x.ticks) + upright(zero, "zero")
    if forest.margin:
        left, width = across(x, -forest.margin), across(x, x.low + 2 * forest.margin)
        ground += f'<rect class="margin" x="{left}%" width="{width}%" height="100%"/>'
    yield f'<div class="forest"><div><svg class="sides"><text x="{zero}%" dx="-7" y="12">← {forest.sides[0]}</text>'
    yield f'<text x="{zero}%" dx="7" y="12">{forest.sides[1]} →</text></svg></div>'
    for effect in forest.effects:
        yield f'<div class="effect"><span>{escape(effect.name)}</span>'
        yield f'<svg aria-hidden="true">{ground}{"".join(effect_svg(x, effect))}</svg>'
        yield f'<span class="size">{with_interval(effect.difference, signed=True)} '
        yield f'<span style="color:{effect.colour}">{escape(effect.verdict)}</span></span></div>'
    yield f"<div>{x_axis(x)}</div></div>"


def heat_map_html(grid: HeatMap) -> Iterator[str]:
    yield f'<div class="table" tabindex="0"><table class="heat"><caption>{escape(grid.label)}</caption>'
    yield f'<tr><td><th colspan="{len(grid.columns)}" class="aside">{escape(grid.column_field)}'
    yield f'<tr><th class="aside">{escape(grid.row_field)}' + "".join(f"<th>{escape(x)}" for x in grid.columns)
    for value, tiles in zip(grid.rows, grid.tiles, strict=True):
        yield f"<tr><th>{escape(value)}"
        for tile in tiles:
            first, *rest = map(escape, tile.lines)
            yield f'<td style="background:{tile.colour}">{first}{"".join(f"<small>{x}</small>" for x in rest)}'
    yield "</table></div>"


def plot_html(plot: Plot) -> str:
    match plot:
        case Chart():
            return "".join(chart_html(plot))
        case Forest():
            return "".join(forest_html(plot))
        case HeatMap():
            return "".join(heat_map_html(plot))
