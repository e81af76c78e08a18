"""The opening answer: one sentence, and what a reader must know before quoting it."""

from collections.abc import Iterable, Iterator

from bert_jax.reports import metrics
from bert_jax.reports.comparison import Comparison, Outcome, has_collapsed
from bert_jax.reports.fairness import exam_has_favourites, exam_mismatch
from bert_jax.reports.formatting import MOST_NAMED, counted, listed, quoted, rough, with_interval
from bert_jax.reports.statistics import POWER, Estimate

COST_MARGIN = 0.05
NEAR_CHANCE = 0.6
MOST_LETTERS = 50  # of names in a clause, which counts the arms instead


def named(outcomes: Iterable[Outcome]) -> str:
    return quoted(outcome.arm.name for outcome in outcomes)


def excess(comparison: Comparison, counter: str) -> float:
    """The share by which the dearest arm's cost passes the cheapest's."""
    costs = [cost for outcome in comparison.outcomes if (cost := outcome.cost[counter])]
    return max(costs) / min(costs) - 1 if costs else 0.0


def rankable(comparison: Comparison) -> list[Outcome]:
    """The arms that the answer may set against the baseline: it and they have left the plateau."""
    others = [] if comparison.baseline.on_plateau else comparison.outcomes[1:]
    return [outcome for outcome in others if comparison.primary.metric in outcome.scores and not outcome.on_plateau]


def clause(verdict: str, sizes: dict[str, Estimate], margin: float | None, is_only_arm: bool) -> str:
    """Arms that share a verdict. Those that are better or worse come with their differences, the largest first."""
    ranked = verdict in ("better", "worse")
    names = sorted(sizes, key=lambda name: -abs(sizes[name].mean) * ranked)
    texts = [with_interval(sizes[name], signed=True) for name in names]
    verdict += f" within ±{margin:g}" if verdict == "equivalent" else ""
    if names[1:] and (len(names) > MOST_NAMED or len(quoted(names)) > MOST_LETTERS):
        return f"{len(names)} arms are {verdict}" + f", most of all {quoted(names[:1])} ({texts[0]})" * ranked
    return f"{quoted(names)} {'are' if names[1:] else 'is'} {verdict}" + f" ({listed(texts)})" * (ranked or is_only_arm)


def verdicts(comparison: Comparison, planned: bool = False) -> str:
    """A clause for each verdict. Empty if there is none."""
    groups: dict[str, dict[str, Estimate]] = {"better": {}, "worse": {}, "equivalent": {}, "inconclusive": {}}
    for outcome in rankable(comparison):
        whole = outcome.scores[comparison.primary.metric or ""]
        if (score := whole.planned if planned else whole) and score.verdict and score.difference:
            groups[score.verdict][outcome.arm.name] = score.difference
    margin, is_only_arm = comparison.primary.margin, len(comparison.outcomes) == 2
    return "; ".join(clause(verdict, sizes, margin, is_only_arm) for verdict, sizes in groups.items() if sizes)


def obstacle(comparison: Comparison) -> str:
    """Why there is no answer at all, or ""."""
    metric, scored = comparison.primary.metric, [outcome for outcome in comparison.outcomes if outcome.scores]
    if not comparison.study.finished:
        return "No answer: no run has finished."
    if metric is None:
        return "No answer: the runs have no exam scores."
    if scored and all(outcome.on_plateau for outcome in scored):
        return "No answer: no arm has left the word-frequency plateau, so this measures nothing yet."
    return "" if any(metric in outcome.scores for outcome in scored) else f"No answer: no run has a score for {metric}."


def finding(comparison: Comparison) -> str:
    metric, baseline = comparison.primary.metric or "", comparison.baseline
    if reason := obstacle(comparison):
        return reason
    if len(comparison.outcomes) == 1:
        return f"{metric} is {with_interval(baseline.scores[metric].value)}. There is no other arm to compare."
    if not (others := rankable(comparison)):
        return f"No arm can be compared with the baseline on {metric}."
    if clauses := verdicts(comparison):
        opening = "Exploratory: against" if comparison.is_exploratory(metric) else "Against"
        return f"{opening} {named([baseline])} on {metric}, {clauses}."
    if has_collapsed(metric, baseline.arm, *(outcome.arm for outcome in others)):
        return f"No verdict: every fine-tuning behind {metric} collapsed, giving one answer to everything."
    if metrics.is_from_exam(metric) and all(exam_mismatch(outcome.arm, baseline.arm) for outcome in others):
        return "No verdict: the arms sat different exams."
    if metrics.is_from_exam(metric) and metric.startswith("rtd_"):
        return f"No verdict: each arm's own generator sets the paper for {metric}."
    return f"No verdict: that takes {metric} from at least two seeds that an arm shares with the baseline."


def is_undecidable(comparison: Comparison) -> bool:
    return metrics.is_from_exam(comparison.primary.metric or "") and exam_has_favourites(comparison.study)


def remedy(comparison: Comparison) -> str:
    if tasks := list(comparison.study.tasks):
        return f"report with --metric={tasks[0]}"
    where = "to the same sweep command" if comparison.study.sweep else "to a sweep of these arms"
    return f"add --tasks=sst2,wnut17 --task_data=FOLDER {where}"


def is_near_chance(outcome: Outcome) -> bool:
    """At the sentence task that it trained on. A small model takes far longer over that than over masked tokens."""
    own = [outcome.scores.get(f"{run.config['objective.sentence']}_accuracy") for run in outcome.arm.finished]
    return any(score and score.value.mean < NEAR_CHANCE for score in own)


def verdict_caveats(comparison: Comparison) -> Iterator[str]:
    study, metric = comparison.study, comparison.primary.metric or ""
    scores = [outcome.scores[metric] for outcome in rankable(comparison)]
    if comparison.is_exploratory(metric) and verdicts(comparison):
        confirmed = verdicts(comparison, planned=True) or "there is no verdict"
        planned = counted(len(study.planned_seeds or []), "planned seed")
        yield f"Seeds were added after the plan. On the {planned} alone, {confirmed}."
    unsettled = [score for score in scores if score.verdict == "inconclusive"]
    if sizes := sorted(score.detectable for score in unsettled or scores if score.detectable):
        size = " to ".join(dict.fromkeys(map(rough, (sizes[0], sizes[-1]))))
        opening = "Inconclusive does not mean equal: these" if unsettled else "These"
        yield f"{opening} seeds could have shown a difference of about {size} ({POWER:.0%} power)."
    unjudged = [o for o in comparison.outcomes[1:] if not getattr(o.scores.get(metric), "verdict", None)]
    if unjudged and verdicts(comparison):
        yield f"There is no verdict for {named(unjudged)}."
    if stuck := [outcome for outcome in comparison.outcomes if outcome.on_plateau]:
        yield f"Still on the word-frequency plateau, where an ablation measures nothing: {named(stuck)}."
    if "objective.sentence" in study.differing and (untaught := list(filter(is_near_chance, comparison.outcomes))):
        yield f"The sentence task is still near chance for {named(untaught)}, so this cannot show what it teaches."
    if metric == "generator_loss":
        yield "That scores ELECTRA's generator, not the model."
    if study.equal_flops and excess(comparison, "flops") > COST_MARGIN:
        yield f"The arms were to have equal FLOPs, but one has {excess(comparison, 'flops'):.0%} more than another."
    elif study.equal_flops:
        yield "The arms had equal FLOPs, so their steps and tokens differ by design."
    elif excess(comparison, "tokens") > COST_MARGIN:  # pairs from short documents are mostly padding
        yield "The arms saw unequal numbers of tokens, which could explain a difference."


def run_caveats(comparison: Comparison) -> Iterator[str]:
    study, metric = comparison.study, comparison.primary.metric or ""
    runs = [run for arm in study.arms for run in arm.runs]
    tasks = [pair for run in study.finished for pair in run.tasks.items()]
    failed = {"run": sum(run.status == "failed" for run in runs), "task": sum(t.error is not None for _, t in tasks)}
    pending = sum(name not in run.tasks for run in study.finished for name in study.tasks)
    if study.finished and (pending or len(study.finished) + failed["run"] < len(runs)):
        waiting = f", and {counted(pending, 'task')} of theirs still to come" * bool(pending)
        yield f"This is provisional. Finished runs: {len(study.finished)} of {len(runs)}{waiting}."
    if failures := [counted(count, noun) for noun, count in failed.items() if count]:
        yield f"{listed(failures)} failed, and the means lack {'it' if sum(failed.values()) == 1 else 'them'}."
    deciding = {metrics.task_of(name) for name in (study.averaged if metric == metrics.TASK_MEAN else [metric])}
    if collapsed := sum(sum(task.collapsed) for name, task in tasks if name in deciding):
        yield f"The scores include {counted(collapsed, 'fine-tuning run')} that collapsed to one class."


def answer(comparison: Comparison, allow: Iterable[str]) -> list[str]:
    """The answer, then its caveats."""
    sentences = [finding(comparison)]
    if is_undecidable(comparison):
        sentences.insert(bool(obstacle(comparison)), "The exam cannot decide this question.")
        sentences = [" ".join(sentences)]
        sentences.append(
            "These arms differ in masking, format or objective, and the exam flatters whichever trained on its like, "
            f"so downstream scores decide: {remedy(comparison)}."
        )
    if changed := comparison.primary.afterwards:
        verb = "were" if changed[1:] or "tasks" in changed else "was"
        sentences.append(f"The {listed(changed)} {verb} chosen afterwards, so this answer is exploratory.")
    if not obstacle(comparison):
        sentences += verdict_caveats(comparison)
    if allowed := listed(allow):
        sentences.append(f"The runs were compared with --allow for {allowed}, which could explain a difference.")
    return [*sentences, *run_caveats(comparison), *["The corpus is synthetic."] * comparison.study.synthetic]
