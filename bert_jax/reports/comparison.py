"""Turns each arm's runs into scores, and sets them against the baseline's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from bert_jax.reports import metrics, statistics
from bert_jax.reports.fairness import exam_mismatch
from bert_jax.reports.primary import Primary, headlines
from bert_jax.reports.runs import COUNTERS, is_number
from bert_jax.reports.statistics import Estimate
from bert_jax.reports.study import Arm, Study

# A model has left the word-frequency plateau once its loss is this share below that of word frequencies alone.
PLATEAU_MARGIN = 0.2


@dataclass(frozen=True)
class Score:
    value: Estimate
    seeds: int
    difference: Estimate | None = None
    pairs: int = 0  # seeds that it shares with the baseline
    p: float | None = None  # both are after Holm's correction
    p_equivalent: float | None = None
    detectable: float | None = None
    verdict: str | None = None
    exploratory: bool = False  # seeds from after the plan went into the verdict
    planned: "Score | None" = None  # if so, the score on the planned seeds alone


@dataclass(frozen=True)
class Outcome:
    """What an arm's finished runs show."""

    arm: Arm
    scores: dict[str, Score]
    cost: dict[str, float | None]  # of one run, as a mean over seeds
    on_plateau: bool | None  # None without an exam


@dataclass(frozen=True)
class Comparison:
    study: Study
    primary: Primary
    outcomes: list[Outcome]  # the baseline's first

    @property
    def baseline(self) -> Outcome:
        return self.outcomes[0]

    @property
    def metric_names(self) -> list[str]:
        return metrics.in_order(name for outcome in self.outcomes for name in outcome.scores)

    @property
    def headlines(self) -> list[str]:
        """The primary metric, then the other scores of the main table."""
        return list(dict.fromkeys(filter(None, [self.primary.metric, *headlines(self.study)])))

    def is_exploratory(self, *names: str) -> bool:
        return any(o.scores[name].exploratory for o in self.outcomes for name in names if name in o.scores)


def on_plateau(scores: Mapping[str, float]) -> bool | None:
    name = metrics.token_loss(scores)
    if name is None or "unigram_loss" not in scores:
        return None
    # An arm trained on whole words can do badly at single pieces, and yet have learned much.
    best = min(scores[paper] for paper in (name, f"{name}_words", f"{name}_spans") if paper in scores)
    return best > (1 - PLATEAU_MARGIN) * scores["unigram_loss"]


def by_seed(arm: Arm, name: str) -> dict[int, float]:
    return {run.seed: run.scores[name] for run in arm.runs if name in run.scores}


def has_collapsed(name: str, *arms: Arm) -> bool:
    """Whether every fine-tuning behind this score gave one answer to everything, which says nothing of a model."""
    flags = [metrics.task_of(name) in run.collapsed for arm in arms for run in arm.runs if name in run.scores]
    return bool(flags) and all(flags)


def is_comparable(name: str, arm: Arm, baseline: Arm) -> bool:
    if not metrics.is_from_exam(name):
        return not has_collapsed(name, arm, baseline)
    # Each arm's own generator sets the rtd paper, and a worse one sets an easier paper.
    return not (name.startswith("rtd_") or name in metrics.REFERENCES or exam_mismatch(arm, baseline))


def grain_of(name: str, arm: Arm) -> float:
    """About how far one more right answer moves a task's score. 0 for a score that is not made of counts."""
    task, _, score = name.partition("/")
    answers = [run.tasks[task].answers for run in arm.runs if task in run.tasks and run.tasks[task].answers]
    return 1 / min(answers) if answers and score not in ("spearman", "pearson", "mse") else 0.0


def judge(arms: Sequence[Arm], name: str, margin: float | None, seeds: Collection[int] | None) -> dict[int, Score]:
    """One metric, by the index of each arm that has it, on those seeds or on all."""
    values = [{seed: x for seed, x in by_seed(arm, name).items() if seeds is None or seed in seeds} for arm in arms]
    scores = {
        n: Score(statistics.estimate(list(found.values())), len(found)) for n, found in enumerate(values) if found
    }
    tested, grain = {}, grain_of(name, arms[0])
    for n in [n for n in scores if n and is_comparable(name, arms[n], arms[0])]:
        if pairs := statistics.paired_differences(values[n], values[0]):
            scores[n] = replace(scores[n], difference=statistics.estimate(pairs, grain), pairs=len(pairs))
        if len(pairs) > 1:
            tested[n] = pairs
    differ = statistics.holm({n: statistics.p_value(pairs, grain) for n, pairs in tested.items()})
    agree = statistics.holm({n: statistics.equivalence_p_value(x, margin, grain) for n, x in tested.items() if margin})
    for n, pairs in tested.items():
        verdict = statistics.verdict(statistics.mean(pairs), differ[n], agree.get(n), metrics.lower_is_better(name))
        detectable = statistics.detectable(pairs, len(tested), grain)
        scores[n] = replace(scores[n], p=differ[n], p_equivalent=agree.get(n), detectable=detectable, verdict=verdict)
    return scores


def score_metric(
    arms: Sequence[Arm], name: str, margin: float | None = None, planned_seeds: Collection[int] | None = None
) -> dict[int, Score]:
    """Holm's correction ties the arms together, so a later seed in one verdict makes all of them exploratory."""
    scores = judge(arms, name, margin, None)
    if planned_seeds is None or all(run.seed in planned_seeds for arm in arms for run in arm.finished):
        return scores
    planned = judge(arms, name, margin, planned_seeds)
    tested = [n for n, score in scores.items() if score.verdict]
    if all(n in planned and planned[n].pairs == scores[n].pairs for n in tested):
        return scores
    return scores | {n: replace(scores[n], exploratory=True, planned=planned.get(n)) for n in tested}


def mean_cost(arm: Arm) -> dict[str, float | None]:
    found = {name: [run.result.get(name) for run in arm.finished] for name in (*COUNTERS, "tokens_per_second")}
    found["task_seconds"] = [sum(task.seconds for task in run.tasks.values()) for run in arm.finished if run.tasks]
    known: dict[str, list] = {name: list(filter(is_number, values)) for name, values in found.items()}
    return {name: statistics.mean(values) if values else None for name, values in known.items()}


def compare(study: Study, primary: Primary) -> Comparison:
    by_metric = {
        name: score_metric(study.arms, name, primary.margin if name == primary.metric else None, study.planned_seeds)
        for name in metrics.in_order(name for run in study.finished for name in run.scores)
    }
    outcomes = []
    for index, arm in enumerate(study.arms):
        scores = {name: by_arm[index] for name, by_arm in by_metric.items() if index in by_arm}
        means = {name: score.value.mean for name, score in scores.items()}
        outcomes.append(Outcome(arm, scores, mean_cost(arm), on_plateau(means)))
    return Comparison(study, primary, outcomes)
