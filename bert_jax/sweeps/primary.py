"""The metric that a sweep declares before it trains."""

from collections.abc import Collection

from bert_jax.errors import UserError, suggest
from bert_jax.reports.metrics import PAPERS, TASK_MEAN
from bert_jax.sweeps.column import Column
from bert_jax.sweeps.experiment import Experiment
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.tasks import PUBLISHED
from bert_jax.tasks import metrics
from bert_jax.tasks.task import Task

_EXAM = [
    "".join((term, f"_{score}", *paper))
    for term, *paper in (name.partition("_") for name in PAPERS)
    for score in ("loss", "accuracy")
]


def declared_metric(
    request: Request, experiment: Experiment, columns: list[Column], absent: list[Task]
) -> tuple[str, str]:
    """Its full name, and a notice if the runs will lack it, or a part of it."""
    name = experiment.metric if request.metric is None else request.metric
    headlines = {column.name: f"{column.name}/{column.data.metric}" for column in columns}
    lacking = {task.name: f"{task.name}/{PUBLISHED[task.task].metric}" for task in absent}
    task, _, score = name.partition("/")
    if not name or name in _EXAM:
        return name, ""
    if request.tasks is not None and request.metric is None and task not in headlines:
        # The user's tasks have replaced those that the experiment's metric came from.
        return TASK_MEAN if len(columns) > 1 else "".join(headlines.values()), ""

    remedy = "Give --task_data=FOLDER, now or on a later run of this command, which then only fine-tunes."
    missing = f"The primary metric, {name}, will be missing, and the report will fall back on another. {remedy}"
    if name == TASK_MEAN and len(columns) + len(absent) > 1:
        partial = f"The primary metric, {name}, will be the mean of {', '.join(headlines)} only. {remedy}"
        return name, missing if len(columns) < 2 else partial * bool(absent)
    if task in lacking:
        return name if score else lacking[task], missing
    for column in columns:
        if column.name == task and (not score or column.is_probe or score in _scores_of(column)):
            return name if score else headlines[task], ""
    known = [*headlines, *(f"{x.name}/{score}" for x in columns for score in _scores_of(x)), *_EXAM]
    hint = f"{TASK_MEAN} needs two tasks or more." if name == TASK_MEAN else suggest(name, known)
    raise UserError(f"The metric {name} is no score of the exam or of this sweep's tasks. {hint}")


def _scores_of(column: Column) -> Collection[str]:
    """The names that its result will have, from marking some trivial answers."""
    data = column.data
    if column.is_probe:
        return [data.metric]
    if data.kind == "classify":
        return metrics.classification_scores(data.labels, data.labels, data.labels)[0]
    if data.kind == "qa":
        return metrics.answer_scores(data.eval, [""] * len(data.eval))
    return metrics.regression_scores([0, 1], [0, 1]) if data.kind == "regress" else metrics.entity_scores([], [])[0]
