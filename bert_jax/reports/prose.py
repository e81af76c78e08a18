"""The opening answer, and the notes that a reader needs in order to weigh it."""

from collections.abc import Iterable, Iterator, Sequence

from bert_jax.config.schema import PAIR_FORMATS
from bert_jax.reports.comparison import PLATEAU_MARGIN, Outcome, on_plateau, primary_metric
from bert_jax.reports.fairness import exam_mismatch
from bert_jax.reports.formatting import abbreviated, with_interval
from bert_jax.reports.runs import Run
from bert_jax.reports.study import Study

MOST_NAMED = 4  # a sentence counts longer lists; the tables have them in full
TOKEN_MARGIN = 0.05
PLATEAU_MARK = "†"


def listed(names: Iterable[object], most: int | None = None) -> str:
    words = [str(name) for name in names]
    if most and len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def named(outcomes: Iterable[Outcome], most: int | None = MOST_NAMED) -> str:
    return listed((f'"{outcome.arm.name}"' for outcome in outcomes), most)


def seeds_of(runs: Sequence[Run]) -> str:
    return f"seed{'s' * (len(runs) > 1)} {listed(run.seed for run in runs)}"


def exam_has_favourites(study: Study) -> bool:
    return any(name.startswith(("mask.", "objective.", "data.format")) for name in study.differing)


def has_unequal_tokens(outcomes: Sequence[Outcome]) -> bool:
    """Equal steps are not equal text: pairs from short documents are mostly padding, while packed rows are full."""
    tokens = [count for outcome in outcomes if (count := outcome.cost["tokens"])]
    return bool(tokens) and max(tokens) > (1 + TOKEN_MARGIN) * min(tokens)


def findings(outcomes: Sequence[Outcome], metric: str) -> str:
    """The verdicts on one metric, among arms that have left the plateau."""
    baseline = outcomes[0]
    if len(outcomes) == 1:
        return f"{metric} is {with_interval(baseline.scores[metric].value)}. There is no other arm to compare."
    others = [outcome for outcome in outcomes[1:] if metric in outcome.scores and not outcome.on_plateau]
    if baseline.on_plateau or not others:
        return f"No arm can be compared with the baseline on {metric}."
    clauses = []
    for verdict in ("better", "worse", "inconclusive"):
        if group := [outcome for outcome in others if outcome.scores[metric].verdict == verdict]:
            size = f" ({with_interval(group[0].scores[metric].difference, signed=True)})" if len(group) == 1 else ""
            clauses.append(f"{named(group)} {'is' if len(group) == 1 else 'are'} {verdict}{size}")
    if clauses:
        return f"On {metric}, against {named([baseline])}: {'; '.join(clauses)}."
    if all(exam_mismatch(outcome.arm, baseline.arm) for outcome in others):
        return "No verdict: the arms sat different exams."
    return f"No verdict: that takes {metric} from at least two seeds that an arm shares with the baseline."


def answer(study: Study, outcomes: Sequence[Outcome]) -> str:
    runs = [run for arm in study.arms for run in arm.runs]
    finished = sum(run.status == "finished" for run in runs)
    metric, stuck = primary_metric(outcomes), [outcome for outcome in outcomes if outcome.on_plateau]
    sentences = []
    if not finished:
        sentences.append("No answer: no run has finished.")
    elif metric is None:
        sentences.append("No answer: the runs have no exam scores.")
    elif len(stuck) == sum(bool(outcome.scores) for outcome in outcomes):
        sentences.append("No answer: no arm has left the word-frequency plateau, so this measures nothing yet.")
    else:
        if stuck:
            sentences.append(
                f"Still on the word-frequency plateau, where an ablation measures nothing: {named(stuck)}."
            )
        sentences.append(findings(outcomes, metric))
        if metric == "generator_loss":
            sentences.append("That scores ELECTRA's generator, not the model.")
        if has_unequal_tokens(outcomes):
            sentences.append("The arms saw unequal numbers of tokens, which could explain a difference.")
        if exam_has_favourites(study):
            sentences.append("Exam scores are diagnostic here: downstream scores decide.")
    if 0 < finished < len(runs):
        sentences.append(f"Finished runs: {finished} of {len(runs)}.")
    if study.synthetic:
        sentences.append("The corpus is synthetic.")
    return " ".join(sentences)


def plateau_notes(outcomes: Sequence[Outcome]) -> Iterator[str]:
    if stuck := [outcome for outcome in outcomes if outcome.on_plateau]:
        yield (
            f"{PLATEAU_MARK} On the word-frequency plateau: {named(stuck)}. A loss less than {PLATEAU_MARGIN:.0%} "
            "below that of word frequencies alone shows little use of context, and verdicts there say nothing about "
            "trained models. Train for longer, or try --config=modern:SIZE, which leaves it much sooner."
        )
    for outcome in outcomes:
        runs = [run for run in outcome.arm.finished if on_plateau(run.result["metrics"])]
        if runs and not outcome.on_plateau:
            yield f"In {named([outcome])}, {seeds_of(runs)} stayed on the word-frequency plateau. The mean includes it."


def run_notes(study: Study) -> Iterator[str]:
    failed = [(arm, run) for arm in study.arms for run in arm.runs if run.status == "failed"]
    for arm, run in failed:
        yield f'"{arm.name}", seed {run.seed}, failed: {run.error}'
    if failed:
        yield "Scores are from the runs that finished, which flatters an arm whose other runs diverged."
    for status, label in (("unfinished", "Under way or interrupted"), ("not started", "Not started")):
        groups = [(arm, [run for run in arm.runs if run.status == status]) for arm in study.arms]
        if waiting := [f'"{arm.name}" ({seeds_of(runs)})' for arm, runs in groups if runs]:
            yield f"{label}: {listed(waiting, MOST_NAMED)}."
    for run in study.repeats:
        yield f"{run.folder} ({run.status}) repeats the config and seed of another run, so it is not counted."
    versions: dict[str, list[str]] = {}
    for arm in study.arms:
        for code in dict.fromkeys(run.code for run in arm.started):
            runs = [run for run in arm.started if run.code == code]
            versions.setdefault(code, []).append(f'"{arm.name}" ({seeds_of(runs)})')
    if len(versions) > 1:
        made = "; ".join(f"{code[:8]} made {listed(arms, MOST_NAMED)}" for code, arms in versions.items())
        yield f"The runs come from different versions of the code, which could pass for an effect: {made}."


def exam_notes(study: Study, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if unexamined := [outcome for outcome in outcomes if outcome.arm.finished and not outcome.scores]:
        yield (
            f"No exam for {named(unexamined)}: the corpus was too small to spare documents, or data.held_out is 0. "
            "Training loss is all there is, and it cannot rank arms."
        )
    reasons: dict[str, list[Outcome]] = {}
    for outcome in outcomes[1:]:
        if outcome.scores and (reason := exam_mismatch(outcome.arm, outcomes[0].arm)):
            reasons.setdefault(reason, []).append(outcome)
    for reason, group in reasons.items():
        yield (
            f"No differences or verdicts on the exam for {named(group)}: the {reason} is not the baseline's, "
            "so the scores are of other targets. Downstream scores can still be compared."
        )
    if any(outcome.scores for outcome in outcomes):
        general = "Each exam paper flatters the arm that trained on its like, so exam scores are diagnostic."
        decisive = " These arms differ in masking, format or objective, so downstream scores decide."
        yield general + decisive * exam_has_favourites(study)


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


def notes(study: Study, outcomes: Sequence[Outcome], allow: Sequence[str]) -> list[str]:
    """The gravest come first."""
    allowed = [f"These runs were compared with --allow for {listed(allow)}: such a difference could explain an effect."]
    return [
        *plateau_notes(outcomes),
        *(allowed if allow else []),
        *run_notes(study),
        *exam_notes(study, outcomes),
        *corpus_notes(study),
    ]
