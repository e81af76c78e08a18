"""Turns each arm's runs into scores, and sets them against the baseline's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bert_jax.reports import metrics, statistics
from bert_jax.reports.fairness import exam_mismatch
from bert_jax.reports.runs import COUNTERS, is_number
from bert_jax.reports.statistics import Estimate
from bert_jax.reports.study import Arm

# A model has left the word-frequency plateau once its loss is this share below that of word frequencies alone.
PLATEAU_MARGIN = 0.2


@dataclass(frozen=True)
class Score:
    value: Estimate
    difference: Estimate | None = None
    p: float | None = None  # after Holm's correction
    verdict: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What an arm's finished runs show."""

    arm: Arm
    scores: dict[str, Score]
    cost: dict[str, float | None]  # of one run, as a mean over seeds
    on_plateau: bool | None  # None without an exam


def on_plateau(scores: Mapping[str, float]) -> bool | None:
    name = metrics.token_loss(scores)
    if name is None or "unigram_loss" not in scores:
        return None
    # An arm trained on whole words can do badly at single pieces, and yet have learned much.
    best = min(scores[paper] for paper in (name, f"{name}_words", f"{name}_spans") if paper in scores)
    return best > (1 - PLATEAU_MARGIN) * scores["unigram_loss"]


def by_seed(arm: Arm, name: str) -> dict[int, float]:
    return {run.seed: run.result["metrics"][name] for run in arm.finished if name in run.result["metrics"]}


def is_comparable(name: str, arm: Arm, baseline: Arm) -> bool:
    if name.startswith("rtd_"):  # each arm's own generator sets this paper, and a worse one sets an easier paper
        return False
    return name not in metrics.REFERENCES and not (metrics.is_from_exam(name) and exam_mismatch(arm, baseline))


def score_metric(arms: Sequence[Arm], name: str) -> dict[int, Score]:
    """One metric, by the index of each arm that has it."""
    values = [by_seed(arm, name) for arm in arms]
    differences = {
        index: statistics.paired_differences(values[index], values[0])
        for index in range(1, len(arms))
        if is_comparable(name, arms[index], arms[0])
    }
    p_values = statistics.holm({index: statistics.p_value(pairs) for index, pairs in differences.items() if pairs[1:]})
    scores = {}
    for index, found in enumerate(values):
        if not found:
            continue
        difference = statistics.estimate(differences[index]) if differences.get(index) else None
        p, verdict = p_values.get(index), None
        if difference and p is not None:
            verdict = statistics.verdict(difference.mean, p, metrics.lower_is_better(name))
        scores[index] = Score(statistics.estimate(list(found.values())), difference, p, verdict)
    return scores


def mean_cost(arm: Arm) -> dict[str, float | None]:
    cost = {}
    for name in (*COUNTERS, "tokens_per_second"):
        values = [run.result[name] for run in arm.finished if is_number(run.result.get(name))]
        cost[name] = statistics.mean(values) if values else None
    return cost


def compare(arms: Sequence[Arm]) -> list[Outcome]:
    """The first arm is the baseline."""
    names = metrics.in_order(name for arm in arms for run in arm.finished for name in run.result["metrics"])
    by_metric = {name: score_metric(arms, name) for name in names}
    outcomes = []
    for index, arm in enumerate(arms):
        scores = {name: by_arm[index] for name, by_arm in by_metric.items() if index in by_arm}
        means = {name: score.value.mean for name, score in scores.items()}
        outcomes.append(Outcome(arm, scores, mean_cost(arm), on_plateau(means)))
    return outcomes


def metric_names(outcomes: Sequence[Outcome]) -> list[str]:
    return metrics.in_order(name for outcome in outcomes for name in outcome.scores)


def primary_metric(outcomes: Sequence[Outcome]) -> str | None:
    """The metric of the opening answer and the main table."""
    names = [name for name in metric_names(outcomes) if name not in metrics.REFERENCES]
    return metrics.token_loss(outcomes[0].scores) or metrics.token_loss(names) or next(iter(names), None)
