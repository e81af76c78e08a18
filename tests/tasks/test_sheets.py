"""With the logits of a model that knows every label, each kind of task gives back exactly the labels."""

import dataclasses

import numpy as np
import pytest
from support import small_run

from bert_jax import load_model
from bert_jax.objectives.task import Head, task_loss
from bert_jax.tasks.answering import withheld_below
from bert_jax.tasks.data.examples import Entity, Labelled, Question, Sentence
from bert_jax.tasks.kinds import make_sheet
from bert_jax.tasks.tagging import tags_for


def sheet_of(examples, head, length, causal=False):
    return make_sheet(examples, dataclasses.replace(load_model(small_run()), head=head, causal=causal), length)


def tagged(words, entities):
    """Entities by the numbers of their first and last word."""
    ends = np.cumsum([len(word) + 1 for word in words]) - 1
    spans = [(int(end) - len(word), int(end)) for word, end in zip(words, ends, strict=True)]
    return Sentence(" ".join(words), spans, [Entity(spans[a][0], spans[b][1], name) for a, b, name in entities])


def knowing(sheet):
    labels = sheet.labels()[0]
    return sheet.decode(10 * (labels if sheet.head.kind == "qa" else np.eye(sheet.head.outputs)[labels]))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("length", [8, 9, 16, 128])
def test_entities_survive_any_length(length, causal):
    long = ["Ann", "replanted", "seeds", ","] * 30
    sentences = [
        tagged(["\u200b"], []),
        tagged(long, [(0, 0, "A"), (1, 2, "B"), (3, 3, "B"), (57, 70, "A"), (119, 119, "B")]),
        tagged(["Ann", "\u200b", "Benkimlee", "left"], [(0, 2, "A")]),
    ]
    sheet = sheet_of(sentences, Head("tag", tags_for(("A", "B"))), length, causal)
    assert sheet.inputs.sizes_N.max() <= length and len(sheet.inputs.reads) == 123 and not sheet.cut_short
    assert sheet.mark(predictions := knowing(sheet)).metrics["f1"] == 1
    assert [entity["text"] for entity in predictions[1]["entities"][:3]] == ["Ann", "replanted seeds", ","]
    starts = np.repeat(sheet.inputs.sizes_N.cumsum() - sheet.inputs.sizes_N, sheet.inputs.read_counts_N)
    second = sheet.vocabulary.tokens[sheet.inputs.ids[starts + sheet.inputs.reads][-2]]
    assert second.startswith("##") == causal


def test_entities_that_cut_through_words_are_tagged_by_piece():
    head = Head("tag", tags_for(("A",)))
    assert not sheet_of([Sentence("Ann left", None, [Entity(0, 3, "A")])], head, 32).fitted_head().tags_pieces
    text = "Ann kbd left"
    sentences = [Sentence(text, None, [Entity(5, 7, "A")])]
    sheet = sheet_of(sentences, sheet_of(sentences, head, 32).fitted_head(), 32)
    assert [entity["text"] for entity in knowing(sheet)[0]["entities"]] == ["bd"]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("length", [16, 33, 384])
def test_an_answer_anywhere_is_cut_from_the_original_text(length, causal):
    context = " ".join(["First  ANN planted; then Ben\u200b sailed."] * 12) + " So Kim  LEFT"
    places = [(at, "ANN") for at in range(len(context)) if context.startswith("ANN", at)]
    answers = [[place] for place in places] + [[(len(context) - 9, "Kim  LEFT")], []]
    questions = [Question(str(n), "So Kim left?", context, answer) for n, answer in enumerate(answers)]
    sheet = sheet_of([*questions, Question("", "Who?", "\u200b", [])], Head("qa"), length, causal)
    found = [[(row["start"], row["answer"])] if row["answer"] else [] for row in withheld_below(0, knowing(sheet))]
    assert found == [*answers, []] and sheet.inputs.sizes_N.max() <= length
    labels, weights = sheet.labels()
    assert weights.sum() == len(sheet.inputs.sizes_N) and labels.sum(0).tolist() == [weights.sum()] * 2


def test_the_threshold_is_the_best_for_its_questions():
    answers = [[(0, "Ann")], [], [(0, "Ann")], [], []]
    sheet = sheet_of([Question("", "Who?", "Ann left", answer) for answer in answers], Head("qa"), 32)
    assert sheet.best_threshold([{"answer": "Ann", "margin": margin} for margin in (9, 1, 5, 3, 2)]) == 4


def test_a_windows_loss_is_the_mean_of_two_choices_among_its_own_positions():
    logits = np.random.default_rng(0).standard_normal((1, 7, 2))
    labels = np.zeros((1, 7, 2))
    labels[0, [1, 2, 4, 4], [0, 1, 0, 1]] = 1
    batch = {"texts": np.array([[1, 1, 1, 1, 2, 2, 0]]), "reads": np.array([[0, 1, 2, 3, 4, 5, 0]]), "labels": labels}
    losses = task_loss("qa", logits, batch | {"is_read": np.arange(7)[None] < 6}) * labels.sum(-1) / 2
    first, second = (part - np.log(np.exp(part).sum(0)) for part in (logits[0, :4], logits[0, 4:6]))
    assert [losses[0, :4].sum(), losses[0, 4:].sum()] == pytest.approx(
        [-(first[1, 0] + first[2, 1]) / 2, -second[0].mean()], rel=1e-5
    )


def test_the_longer_text_of_a_pair_is_cut_and_counted():
    pairs = [Labelled("ann " * a, "ben " * b, "x") for a, b in ((2, 3), (20, 2), (2, 20), (20, 20))]
    sheet = sheet_of(pairs, Head("classify", ("x", "y")), 12, causal=True)
    sizes = [np.bincount(part).tolist() for part in np.split(sheet.inputs.segments, sheet.inputs.sizes_N.cumsum()[:-1])]
    assert sizes == [[4, 4], [9, 3], [4, 8], [7, 5]] and sheet.cut_short == 3
    assert sheet.inputs.reads.tolist() == [7, 11, 11, 11]
