"""Numbers as a reader wants them."""

from bert_jax.reports.statistics import Estimate

ABSENT = "–"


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
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def formatted(value: float | None, spec: str) -> str:
    return ABSENT if value is None else format(value, spec)
