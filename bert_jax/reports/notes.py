"""What a reader needs in order to weigh the answer."""

from collections.abc import Callable, Iterator

from bert_jax.config.schema import PAIR_FORMATS
from bert_jax.reports import metrics
from bert_jax.reports.answer import COST_MARGIN, excess, finding, named
from bert_jax.reports.comparison import PLATEAU_MARGIN, Comparison, Outcome, compare, has_collapsed, on_plateau
from bert_jax.reports.fairness import exam_mismatch
from bert_jax.reports.formatting import EXPLORATORY_MARK, MOST_NAMED, PLATEAU_MARK, abbreviated, listed, quoted
from bert_jax.reports.primary import declared_primary, find_metric, hint
from bert_jax.reports.runs import Run, TaskResult
from bert_jax.reports.study import Study, as_planned


def which(study: Study, chosen: Callable[[Run], object]) -> str:
    """The runs that `chosen` accepts, arm by arm, or ""."""
    seeds = {arm.name: [run.seed for run in arm.runs if chosen(run)] for arm in study.arms}
    groups = [f'"{name}" (seed{"s" * (len(found) > 1)} {listed(found)})' for name, found in seeds.items() if found]
    return listed(groups, MOST_NAMED)


def having(attribute: str, value: object) -> Callable[[Run], bool]:
    return lambda run: getattr(run, attribute) == value


def plateau_notes(comparison: Comparison) -> Iterator[str]:
    if stuck := [outcome for outcome in comparison.outcomes if outcome.on_plateau]:
        is_classic = any(run.config["model.block"] == "bert" for outcome in stuck for run in outcome.arm.started)
        sooner = ", or try --config=modern:SIZE, which leaves it much sooner" * is_classic
        yield (
            f"{PLATEAU_MARK} On the word-frequency plateau: {named(stuck)}. A loss less than {PLATEAU_MARGIN:.0%} "
            "below that of word frequencies alone shows little use of context, and verdicts there say nothing about "
            f"trained models. Train for longer{sooner}."
        )
    told = {run.folder for outcome in stuck for run in outcome.arm.runs}
    if runs := which(comparison.study, lambda run: run.folder not in told and on_plateau(run.scores)):
        yield f"Single runs stayed on the word-frequency plateau, and the means include them: {runs}."


def plan_notes(comparison: Comparison) -> Iterator[str]:
    study = comparison.study
    if comparison.is_exploratory(*comparison.metric_names):
        yield (
            f"{EXPLORATORY_MARK} Exploratory: the verdict uses seeds beyond those first planned "
            f"({listed(study.planned_seeds or [])}). Adding seeds until something shows gives more false verdicts "
            "than the stated 5%."
        )
    if study.metric and not find_metric(study, study.metric):
        yield f"The sweep declares the metric {study.metric}, which no run has. {hint(study, study.metric)}"
    if comparison.primary.afterwards:
        first = compare(planned := as_planned(study), declared_primary(planned))
        yield f"Without the choice made afterwards, the answer is: {finding(first)}"
    ends: dict[str, list[Outcome]] = {}
    for outcome in comparison.outcomes:
        if end := outcome.arm.rate_at_an_end:
            ends.setdefault(end, []).append(outcome)
    for end, group in ends.items():
        yield f"The learning rate picked for {named(group)} is the {end} tried, so a better one may lie beyond."
    if not study.equal_flops and (more := excess(comparison, "flops")) > COST_MARGIN:
        yield f"The arms' costs are not equal: one took {more:.0%} more FLOPs than another."


def run_notes(study: Study) -> Iterator[str]:
    errors = dict.fromkeys(run.error for arm in study.arms for run in arm.runs if run.status == "failed")
    for error in errors:
        yield f"{which(study, having('error', error))} failed: {error}"
    if errors:
        yield "Scores are from the runs that finished, which flatters an arm whose other runs diverged."
    if runs := which(study, having("status", "unfinished")):
        yield f"Under way or interrupted: {runs}."
    if runs := which(study, having("status", "not started")):
        yield f"Not started: {runs}."
    for run in study.repeats:
        yield f"{run.folder} ({run.status}) repeats the config and seed of another run, so it is not counted."
    if len(versions := dict.fromkeys(run.code for run in study.started)) > 1:
        made = "; ".join(f"{code[:8]} made {which(study, having('code', code))}" for code in versions)
        yield f"The runs come from different versions of the code, which could pass for an effect: {made}."


def task_notes(study: Study, name: str) -> Iterator[str]:
    def where(chosen: Callable[[TaskResult], object]) -> str:
        return which(study, lambda run: name in run.tasks and chosen(run.tasks[name]))

    def failed_with(error: str) -> str:
        return where(lambda task: task.error == error)

    results = [run.tasks[name] for run in study.finished if name in run.tasks]
    for error in dict.fromkeys(task.error for task in results if task.error is not None):
        yield f"{name} failed for {failed_with(error)}: {error}"
    if runs := where(lambda task: any(task.collapsed)):
        collapsed = [flag for task in results for flag in task.collapsed]
        yield (
            f"On {name}, {sum(collapsed)} of {len(collapsed)} fine-tuning runs collapsed, predicting one class for "
            f"everything. The means include them. They are in {runs}."
        )
    headline, (baseline, *others) = study.tasks.get(name, ""), study.arms
    if void := [arm.name for arm in others if has_collapsed(headline, arm) and has_collapsed(headline, baseline)]:
        yield (
            f"No differences or verdicts on {name} for {quoted(void)}: every fine-tuning collapsed, as did the "
            "baseline's. Pre-train for longer, or try another train.learning_rate in --task_settings."
        )
    # Tasks with one fingerprint were given the same settings, so it is the default rate that differs.
    rates = {(task.fingerprint, task.rate) for task in results if task.rate}
    if len(rates) > len(dict(rates)):
        yield (
            f"On {name}, arms were fine-tuned at different rates ({listed(sorted({rate for _, rate in rates}))}), for "
            "the default follows a model's width and block. To use one, give train.learning_rate in --task_settings."
        )
    scored = [run for run in study.finished if name in run.tasks and run.tasks[name].metrics]
    if len({run.data["vocabulary"] for run in scored if run.tasks[name].probe == "lama"}) > 1:
        yield (
            f"On {name}, arms with different vocabularies are scored on different facts, since an object must be one "
            "token. That could explain a difference."
        )
    if runs := where(lambda task: not task.metrics and task.error is None):
        yield f"{name} cannot score {runs}, so the score is absent there, not 0."
    if name in study.tasks and (runs := which(study, lambda run: run.result and name not in run.tasks)):
        yield f"{name} is still to come for {runs}."
    for note in dict.fromkeys(note for task in results for note in task.notes):
        yield f"{name}: {note}"


def exam_notes(comparison: Comparison) -> Iterator[str]:
    examined = [outcome for outcome in comparison.outcomes if any(map(metrics.is_from_exam, outcome.scores))]
    if unexamined := [o for o in comparison.outcomes if any(not run.result["metrics"] for run in o.arm.finished)]:
        yield (
            f"No exam for {named(unexamined)}: the corpus was too small to spare documents, or data.held_out is 0. "
            "Training loss cannot rank arms."
        )
    reasons: dict[str, list[Outcome]] = {}
    for outcome in examined:
        if reason := exam_mismatch(outcome.arm, comparison.baseline.arm):
            reasons.setdefault(reason, []).append(outcome)
    for reason, group in reasons.items():
        yield (
            f"No differences or verdicts on the exam for {named(group)}: the {reason} is not the baseline's, "
            "so the scores are of other targets. Downstream scores can still be compared."
        )


def corpus_notes(study: Study) -> Iterator[str]:
    if study.synthetic:
        yield "The corpus is synthetic, so these results say nothing about real text."
    paired = [run.data for run in study.started if run.config["data.format"] in PAIR_FORMATS]
    for skipped, tokens in dict.fromkeys((data["skipped_tokens"], data["tokens"]) for data in paired):
        if skipped:
            yield (
                f"Pair formats skip documents of one sentence: {abbreviated(skipped)} of the corpus's "
                f"{abbreviated(tokens)} tokens ({100 * skipped / tokens:.2g}%). Packed formats train on them."
            )


def notes(comparison: Comparison) -> list[str]:
    """The gravest come first."""
    study = comparison.study
    return [
        *plateau_notes(comparison),
        *run_notes(study),
        *plan_notes(comparison),
        *(note for name in study.task_names for note in task_notes(study, name)),
        *exam_notes(comparison),
        *corpus_notes(study),
    ]
