import random
import warnings

import pytest
from scipy import stats
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities
from sklearn import metrics as sklearn

from bert_jax.tasks import metrics
from bert_jax.tasks.data.examples import Entity, Question
from bert_jax.tasks.data.load import Files, load_dataset


@pytest.fixture(autouse=True)
def quiet_references():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|seqeval")
        yield


def test_classification_scores_equal_scikit_learns():
    rng = random.Random(0)
    for _ in range(60):
        labels = ["0", "1", "2", "3"][: rng.choice([2, 4])]
        rows = rng.choice([1, 3, 40])
        gold, predicted = (rng.choices(labels[: rng.randint(1, 4)], k=rows) for _ in range(2))
        scores, table = metrics.classification_scores(gold, predicted, labels)
        expected = {
            "accuracy": sklearn.accuracy_score(gold, predicted),
            "macro_f1": sklearn.f1_score(gold, predicted, average="macro"),
            "matthews": sklearn.matthews_corrcoef(gold, predicted),
        }
        if len(labels) == 2:
            expected["f1"] = sklearn.f1_score(gold, predicted, pos_label="1")
        assert scores == pytest.approx(expected)
        columns = sklearn.precision_recall_fscore_support(gold, predicted, labels=labels)
        for name, column in zip(("precision", "recall", "f1", "support"), columns, strict=True):
            assert [table[label][name] for label in labels] == pytest.approx(column)


@pytest.mark.parametrize(
    ("positive", "negative", "is_evident"),
    [
        ("1", "-1", True),
        ("Yes", "No", True),
        ("entailment", "not_entailment", True),
        ("acceptable", "unacceptable", True),
        ("cat", "dog", False),
        ("cat", "no", False),
        ("1", "2", False),
    ],
)
def test_f1_is_given_only_for_an_evident_positive_class(positive, negative, is_evident):
    gold, predicted = [positive, positive, negative, negative], [positive, negative, negative, negative]
    scores, _ = metrics.classification_scores(gold, predicted, sorted([positive, negative]))
    assert scores.get("f1") == (2 / 3 if is_evident else None)


def test_regression_scores_equal_scipys_with_ties():
    rng = random.Random(0)
    gold = [rng.randrange(6) / 2 for _ in range(200)]
    predicted = [round(score + rng.gauss(0, 1), 1) for score in gold]
    assert metrics.regression_scores(gold, predicted) == pytest.approx(
        {
            "pearson": stats.pearsonr(gold, predicted)[0],
            "spearman": stats.spearmanr(gold, predicted)[0],
            "mse": sklearn.mean_squared_error(gold, predicted),
        }
    )


def test_undefined_correlations_are_absent():
    assert metrics.regression_scores([1, 3], [2, 2]) == metrics.regression_scores([1], [2]) == {"mse": 1}
    assert metrics.regression_scores([1, 3], [2, float("nan")]) == metrics.regression_scores([], []) == {}


@pytest.mark.parametrize("prefixes", ["I", "BI", "BIES"])
def test_entities_and_their_scores_equal_seqevals_on_any_tags(prefixes):
    rng = random.Random(0)
    tags = ["O", "O", *(f"{prefix}-{name}" for prefix in prefixes for name in ("PER", "creative-work"))]
    gold = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(500)]
    predicted = [[rng.choice([tag, tag, rng.choice(tags), "I-new"]) for tag in row] for row in gold]
    for row in gold:
        expected = [(start, last + 1, name) for name, start, last in get_entities(row)]
        bilou = [tag.replace("E-", "L-").replace("S-", "U-") for tag in row]
        assert metrics.entities_from_tags(row) == metrics.entities_from_tags(bilou) == expected
    entities = (
        [[Entity(*found) for found in metrics.entities_from_tags(row)] for row in rows] for rows in (gold, predicted)
    )
    scores, table = metrics.entity_scores(*entities)
    report = seqeval.classification_report(gold, predicted, output_dict=True)
    assert list(scores.values()) == pytest.approx(list(report["micro avg"].values())[:3])
    assert list(table) == ["PER", "creative-work", "new"]
    for name, row in table.items():
        assert list(row.values()) == pytest.approx(list(report[name].values()))


def test_no_entities_score_zero():
    assert metrics.entity_scores([[]], [[]]) == ({"precision": 0, "recall": 0, "f1": 0}, {})


def test_japanese_answers_are_compared_by_character_and_english_ones_by_word():
    japanese = Question("1", "首都はどこか。", "首都は東京都である。", [(3, "東京都")])
    english = Question("2", "Which city is it?", "The capital is 東京都, on Honshu.", [(15, "東京都")])
    assert (metrics.answer_f1(japanese, "東京"), metrics.answer_f1(english, "東京")) == (0.8, 0)
    assert metrics.answer_scores([japanese], ["東京都。"]) == {"exact_match": 1, "f1": 1}


def test_answerable_and_unanswerable_questions_are_scored_apart():
    questions = [Question("", "Who?", "The old king.", answers) for answers in ([(0, "The old king.")], [], [])]
    assert metrics.answer_scores(questions, ["a King", "", "king"]) == pytest.approx(
        {
            "exact_match": 1 / 3,
            "f1": 5 / 9,
            "answerable_exact_match": 0,
            "answerable_f1": 2 / 3,
            "unanswerable_exact_match": 0.5,
            "unanswerable_f1": 0.5,
        }
    )


@pytest.mark.outside
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dev-v1.1.json.xz", [0.3044465, 0.6114978]),
        ("dev-v2.0-part.json.xz", [0.4187233, 0.5661113, 0.3041237, 0.6119673, 0.5239899, 0.5239899]),
    ],
)
def test_answer_scores_equal_transformers(corpora, name, expected):
    """The figures are from `squad_metrics.squad_evaluate` of Transformers 4.57.1, which the current release lacks."""
    path = str(corpora.parent / "squad" / name)
    questions, predicted = load_dataset(Files("qa", train=path, eval=path)).eval, []
    for row, question in enumerate(questions):
        start, text = question.answers[0] if question.answers else (0, "The")
        near = question.context[max(start - row % 7, 0) : start + len(text) + row % 11]
        predicted.append(["", text.upper(), near, near][row % 4])
    assert list(metrics.answer_scores(questions, predicted).values()) == pytest.approx(expected, abs=1e-7)


@pytest.mark.outside
def test_every_jsquad_question_is_scored_by_character(corpora):
    dataset = load_dataset(Files("jsquad", str(corpora.parent / "jglue/jsquad-v1.3")))
    for question in dataset.train + dataset.eval:
        assert metrics.answer_f1(question._replace(answers=[(0, "xyz")]), "xy") == 0.8, question
