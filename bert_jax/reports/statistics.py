"""Intervals and tests over seeds. With so few, Student's t keeps its stated error rate and a bootstrap does not."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import special

ALPHA = 0.05
POWER = 0.8
ROUNDING = 1e-12  # a mean difference this small comes from floating point, however regular it is


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. One value gives no interval."""

    mean: float
    low: float | None = None
    high: float | None = None


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def standard_error(values: Sequence[float], grain: float = 0.0) -> float:
    """Scores that move in steps of `grain` often tie by chance. Their spread is at least that of two roundings."""
    centre, count = mean(values), len(values)
    spread = math.hypot(*(value - centre for value in values)) / math.sqrt(count - 1)
    return max(spread, grain / math.sqrt(6)) / math.sqrt(count)


def estimate(values: Sequence[float], grain: float = 0.0) -> Estimate:
    centre = mean(values)
    if len(values) < 2:
        return Estimate(centre)
    margin = float(special.stdtrit(len(values) - 1, 1 - ALPHA / 2)) * standard_error(values, grain)
    return Estimate(centre, centre - margin, centre + margin)


def paired_differences(arm: Mapping[int, float], baseline: Mapping[int, float]) -> list[float]:
    """Arm minus baseline, for each seed that both have."""
    return [value - baseline[seed] for seed, value in arm.items() if seed in baseline]


def p_value(differences: Sequence[float], grain: float) -> float:
    """The two-sided t test that two or more differences have a mean of zero."""
    size, error = abs(mean(differences)), standard_error(differences, grain)
    if size < ROUNDING:
        return 1.0
    return 2 * float(special.stdtr(len(differences) - 1, -size / error)) if error else 0.0


def equivalence_p_value(differences: Sequence[float], margin: float, grain: float) -> float:
    """Two one-sided t tests, each at half the level, so that p < ALPHA just when the interval is inside ±margin."""
    room, error = margin - abs(mean(differences)), standard_error(differences, grain)
    if room < ROUNDING:
        return 1.0
    return 2 * float(special.stdtr(len(differences) - 1, -room / error)) if error else 0.0


@functools.cache
def _noncentrality(count: int, level: float) -> float:
    """The true mean, in standard errors, that a t test of `count` values finds with a chance of POWER."""
    critical = special.stdtrit(count - 1, 1 - level / 2)
    return float(special.nctdtrinc(count - 1, 1 - POWER, critical))


def detectable(differences: Sequence[float], comparisons: int, grain: float) -> float:
    """The true difference that these seeds would probably have shown, at the strictest of Holm's levels."""
    return _noncentrality(len(differences), ALPHA / comparisons) * standard_error(differences, grain)


def holm(p_values: Mapping[int, float]) -> dict[int, float]:
    """Adjusts p values so that the chance of any false verdict among them is at most ALPHA."""
    adjusted, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[key])
        adjusted[key] = min(highest, 1.0)
    return adjusted


def verdict(difference: float, p: float, p_equivalent: float | None, lower_is_better: bool) -> str:
    if p_equivalent is not None and p_equivalent < ALPHA:  # even if it is not zero, it is too small to matter
        return "equivalent"
    if p >= ALPHA:
        return "inconclusive"
    return "better" if (difference < 0) == lower_is_better else "worse"
