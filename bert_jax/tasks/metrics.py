"""Scores of predictions. Shares run from 0 to 1; an undefined score is 0 where scikit-learn has it so, else absent."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from bert_jax.tasks.data.examples import Entity, Question

Scores = dict[str, float]
Table = dict[str, dict[str, float]]  # for each class: precision, recall, f1 and support

POSITIVES = ("1", "true", "yes", "positive", "pos")
NEGATION = re.compile(r"(not|non|no|un)[-_ ]?")
ARTICLES = re.compile(r"\b(a|an|the)\b")
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
KANA_OR_KANJI = re.compile("[\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]")


def classification_scores(gold: Sequence[str], predicted: Sequence[str], labels: Sequence[str]) -> tuple[Scores, Table]:
    """As in scikit-learn, the macro mean leaves out a class that is neither present nor predicted."""
    true, said, rows = Counter(gold), Counter(predicted), len(gold)
    hits = Counter(label for label, guess in zip(gold, predicted, strict=True) if label == guess)
    table = _by_class(dict.fromkeys([*labels, *true, *said]), hits, true, said)
    covariance = hits.total() * rows - sum(count * said[label] for label, count in true.items())
    variances = [rows**2 - sum(count**2 for count in counts.values()) for counts in (true, said)]
    scores = {
        "accuracy": _share(hits.total(), rows),
        "macro_f1": _share(sum(row["f1"] for row in table.values()), len(true | said)),
        "matthews": _share(covariance, math.sqrt(math.prod(variances))),
    }
    if (positive := _positive_class(labels)) is not None:
        scores["f1"] = table[positive]["f1"]
    return scores, table


def _positive_class(labels: Sequence[str]) -> str | None:
    """Of two classes, the one such as `yes`, or `1` beside `0`, or `duplicate` beside `not_duplicate`."""
    if len(labels) != 2 or "2" in labels:
        return None
    for label, other in (labels, labels[::-1]):
        negation = other.casefold().removesuffix(label.casefold())
        if label.casefold() in POSITIVES or (len(negation) < len(other) and NEGATION.fullmatch(negation)):
            return label
    return None


def regression_scores(gold: Sequence[float], predicted: Sequence[float]) -> Scores:
    """A constant has no correlation."""
    from scipy.stats import rankdata

    values_2xN = np.array([gold, predicted], dtype=np.float64)
    if not values_2xN.size or not np.isfinite(values_2xN).all():
        return {}
    scores = {}
    if np.ptp(values_2xN, axis=1).all():
        scores["pearson"] = _correlation(values_2xN)
        scores["spearman"] = _correlation(rankdata(values_2xN, axis=1))
    return scores | {"mse": float(np.mean((values_2xN[0] - values_2xN[1]) ** 2))}


def _correlation(values_2xN: np.ndarray) -> float:
    return float(np.asarray(np.corrcoef(values_2xN))[0, 1])


def entities_from_tags(tags: Sequence[str]) -> list[tuple[int, int, str]]:
    """(first word, word after the last, type). An `I-` tag with nothing to continue opens an entity, as in seqeval."""
    entities: list[tuple[int, int, str]] = []
    open_type = None
    for index, tag in enumerate(tags):
        if tag == "O":
            open_type = None
            continue
        place, entity_type = tag[0], tag[2:] or "_"
        start = entities.pop()[0] if entity_type == open_type and place not in "BSU" else index
        entities.append((start, index + 1, entity_type))
        open_type = None if place in "ESLU" else entity_type
    return entities


def entity_scores(gold: Sequence[Sequence[Entity]], predicted: Sequence[Sequence[Entity]]) -> tuple[Scores, Table]:
    """Micro averages over sentences' entities. A hit has the right type and both boundaries."""
    pairs = [(set(true), set(said)) for true, said in zip(gold, predicted, strict=True)]
    true = Counter(name for entities, _ in pairs for _, _, name in entities)
    said = Counter(name for _, entities in pairs for _, _, name in entities)
    hits = Counter(name for entities, guesses in pairs for _, _, name in entities & guesses)
    return _retrieval(hits.total(), true.total(), said.total()), _by_class(sorted(true | said), hits, true, said)


def answer_scores(questions: Sequence[Question], predicted: Sequence[str]) -> Scores:
    """SQuAD's scores. The empty string says that there is no answer."""
    rows = list(zip(questions, predicted, strict=True))
    exact = [_normalise(guess, _is_unspaced(question)) in _golds(question) for question, guess in rows]
    f1 = [answer_f1(question, guess) for question, guess in rows]
    parts = {
        "answerable_": [n for n, question in enumerate(questions) if question.answers],
        "unanswerable_": [n for n, question in enumerate(questions) if not question.answers],
    }
    scores = {}
    for prefix, part in {"": range(len(rows)), **(parts if all(parts.values()) else {})}.items():
        scores[f"{prefix}exact_match"] = _share(sum(exact[n] for n in part), len(part))
        scores[f"{prefix}f1"] = _share(sum(f1[n] for n in part), len(part))
    return scores


def answer_f1(question: Question, predicted: str) -> float:
    """The best overlap with a gold answer: of words, or of characters in Japanese and Chinese."""
    unspaced = _is_unspaced(question)
    said, *golds = (
        Counter(text if unspaced else text.split()) for text in [_normalise(predicted, unspaced), *_golds(question)]
    )
    return max(1.0 if gold == said else 2 * (gold & said).total() / (gold.total() + said.total()) for gold in golds)


def _is_unspaced(question: Question) -> bool:
    """An English passage may quote some kanji, and a Japanese one may be mostly Latin names."""
    return any(len(KANA_OR_KANJI.findall(text)) > len(text) / 4 for text in (question.question, question.context[:400]))


def _golds(question: Question) -> list[str]:
    unspaced = _is_unspaced(question)
    return [gold for _, text in question.answers or [] if (gold := _normalise(text, unspaced))] or [""]


def _normalise(text: str, unspaced: bool) -> str:
    """SQuAD's rules, or JSQuAD's, which keep all punctuation but a last full stop."""
    text = text.lower().rstrip("。") if unspaced else ARTICLES.sub(" ", text.lower().translate(NO_PUNCTUATION))
    return " ".join(text.split())


def _by_class(labels: Iterable[str], hits: Counter[str], true: Counter[str], said: Counter[str]) -> Table:
    return {label: _retrieval(hits[label], true[label], said[label]) | {"support": true[label]} for label in labels}


def _retrieval(hits: int, true: int, said: int) -> Scores:
    return {"precision": _share(hits, said), "recall": _share(hits, true), "f1": _share(2 * hits, true + said)}


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
