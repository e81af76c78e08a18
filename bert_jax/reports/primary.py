"""Which one score answers the question, and within what margin two arms count as the same."""

from dataclasses import dataclass

from bert_jax.errors import UserError, suggest
from bert_jax.reports import metrics
from bert_jax.reports.runs import is_number
from bert_jax.reports.study import Study, as_planned


@dataclass(frozen=True)
class Primary:
    metric: str | None  # None while there is no score and no task
    margin: float | None = None
    afterwards: tuple[str, ...] = ()  # of "metric", "tasks" (in their mean) and "margin", those that left the plan


def headlines(study: Study) -> list[str]:
    """The downstream scores of the main table."""
    return [metrics.TASK_MEAN] * bool(study.averaged) + list(study.tasks.values())


def known_metrics(study: Study) -> list[str]:
    found = metrics.in_order(name for run in study.finished for name in run.scores)
    return [name for name in dict.fromkeys([*headlines(study), *found]) if name not in metrics.REFERENCES]


def may_yet_appear(study: Study, name: str) -> bool:
    if (task := metrics.task_of(name)) in study.tasks:
        return not any(study.tasks[task] in run.scores for run in study.finished)
    if metrics.is_from_exam(name):  # each objective has scores of its own
        return name not in metrics.REFERENCES and not all(arm.finished for arm in study.arms)
    return not study.finished


def find_metric(study: Study, wanted: str) -> str | None:
    """A task's name means its headline. None if the study has no such score, and will have none."""
    name = study.tasks.get(wanted, wanted)
    return name if name in known_metrics(study) or may_yet_appear(study, name) else None


def hint(study: Study, wanted: str) -> str:
    known = [*study.tasks, *known_metrics(study)]
    return suggest(wanted, known) if known else "They have no scores."


def declared_primary(study: Study) -> Primary:
    """A declared metric that no run has must not cost a sweep its report: the default stands in, with a note."""
    if study.metric and (metric := find_metric(study, study.metric)):
        return Primary(metric, study.margin)
    known = known_metrics(study)
    baseline_loss = metrics.token_loss(name for run in study.arms[0].finished for name in run.scores)
    defaults = [*headlines(study), baseline_loss, metrics.token_loss(known), *known]
    return Primary(next(filter(None, defaults), None), None if study.metric else study.margin)


def choose_primary(study: Study, metric: str | None, margin: float | None) -> Primary:
    declared = declared_primary(planned := as_planned(study))
    if margin is not None and not (is_number(margin) and margin > 0):
        raise UserError(f"--margin={margin} must be above 0, in the metric's units: 0.01 is one point of accuracy.")
    chosen = find_metric(study, metric) if metric else declared_primary(study).metric
    if metric and not chosen:
        raise UserError(f"--metric={metric} names no score that these runs can be compared on. {hint(study, metric)}")
    inherited = declared.margin if chosen == declared.metric else None  # it is in the declared metric's units
    changed = {
        "metric": chosen != declared.metric,
        "tasks": chosen == declared.metric == metrics.TASK_MEAN and study.averaged != planned.averaged,
        "margin": margin not in (None, inherited),
    }
    return Primary(chosen, margin or inherited, tuple(name for name in changed if changed[name]))
