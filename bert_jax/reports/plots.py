"""What a figure shows, apart from how it is drawn: the page draws it as SVG, and matplotlib as PNG and PDF."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bert_jax.reports.statistics import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
DASHES = ((), (4, 2), (6, 2, 1, 2), (2, 1))  # in line widths; they tell arms apart once the colours run out
GREY = "#66707a"
VERDICT_COLOURS = {"better": "#00795a", "worse": "#c24e00", "equivalent": "#0065a0"}


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        """How far along the axis a value lies."""
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    name: str  # empty to stay out of the legend
    x: Sequence[float]
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None = None
    colour: str = COLOURS[0]
    dashes: tuple[int, ...] = ()
    kind: str = "line"  # or "knots", a line with its points shown; "dots"; or "stopped", which ends in a cross


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[Series]


@dataclass(frozen=True)
class Effect:
    name: str
    difference: Estimate | None
    seeds: list[float]  # each one's own difference
    verdict: str
    colour: str


@dataclass(frozen=True)
class Forest:
    x: Axis
    effects: list[Effect]
    sides: tuple[str, str]  # what left and right of zero mean
    margin: float | None


@dataclass(frozen=True)
class Tile:
    lines: list[str]
    colour: str = "#ffffff"


@dataclass(frozen=True)
class HeatMap:
    row_field: str
    column_field: str
    rows: list[str]
    columns: list[str]
    tiles: list[list[Tile]]
    label: str


Plot = Chart | Forest | HeatMap


def axis(
    label: str, values: Iterable[float], written: Callable[[float], str] | None = None, pad: float = 0.05, most: int = 8
) -> Axis:
    """One that holds all the values, with at most so many round ticks."""
    low, *_, high = sorted([*values] * 2)
    if math.isclose(low, high, abs_tol=1e-9):
        low, high = low - (abs(low) / 10 or 0.1), high + (abs(high) / 10 or 0.1)
    low, high = low - pad * (high - low), high + pad * (high - low)
    power = math.floor(math.log10((high - low) / most))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power * most > high - low)
    places = max(0, -math.floor(math.log10(step)))
    ticks = [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(label, low, high, {tick: written(tick) if written else f"{tick:.{places}f}" for tick in ticks})


def tint(colour: str, strength: float) -> str:
    """From white at 0 to the colour at 1."""
    return "#" + bytes(round(255 - strength * (255 - part)) for part in bytes.fromhex(colour[1:])).hex()
