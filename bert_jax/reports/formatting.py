"""Numbers and lists as a reader wants them."""

import math
from collections.abc import Iterable

from bert_jax.reports.statistics import Estimate

ABSENT = "–"
PLATEAU_MARK = "†"
EXPLORATORY_MARK = "‡"
MOST_NAMED = 4  # a sentence counts longer lists; the tables have them in full


def with_interval(estimate: Estimate | None, signed: bool = False) -> str:
    if estimate is None:
        return ABSENT
    margin = 0.0 if estimate.high is None else estimate.high - estimate.mean
    # A small difference that has a verdict must not read 0.000.
    places = 5 if signed and 0 < max(abs(estimate.mean), margin) < 0.001 else 3
    mean = f"{estimate.mean:{'+' if signed else ''}.{places}f}"
    return mean if estimate.high is None else f"{mean} ± {margin:.{places}f}"


def abbreviated(count: float | None) -> str:
    """1,234,567 becomes 1.23M."""
    if count is None:
        return ABSENT
    rounded = float(f"{count:.3g}")
    if rounded >= 1e15:
        return f"{rounded:g}".replace("e+", "e")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def time_unit(seconds: float) -> tuple[str, int]:
    """The unit that suits so long a time, and its length in seconds."""
    return ("hours", 3600) if seconds > 7200 else ("minutes", 60) if seconds > 120 else ("seconds", 1)


def rough(size: float | None) -> str:
    """Two significant digits, with no exponent."""
    if not size:
        return formatted(size, ".0f")
    return f"{size:.{min(6, max(0, 1 - math.floor(math.log10(size))))}f}"


def listed(names: Iterable[object], most: int | None = None) -> str:
    words = [str(name) for name in names]
    if most and len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def quoted(names: Iterable[str]) -> str:
    return listed((f'"{name}"' for name in names), MOST_NAMED)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def formatted(value: float | None, spec: str) -> str:
    return ABSENT if value is None else format(value, spec)
