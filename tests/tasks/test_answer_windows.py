"""What a window of a long context is taught, and what it may answer."""

import types

import numpy as np
import pytest

from bert_jax.objectives.task import Head
from bert_jax.tasks.answering import Answers
from bert_jax.tasks.data.examples import Question
from bert_jax.text.wordpiece import learn_wordpiece

CONTEXT = " ".join("abcdefghijklmnopqrstuvw")


@pytest.fixture
def sheet():
    vocabulary = learn_wordpiece([(CONTEXT + " x y", True)], 100, True)
    model = types.SimpleNamespace(head=Head("qa"), vocabulary=vocabulary, causal=False)
    return Answers([Question("", "x y", CONTEXT, [(14, "h i j")])], model, 13)


def read_tokens(sheet):
    inputs = sheet.inputs
    places = np.repeat(inputs.sizes_N.cumsum() - inputs.sizes_N, inputs.read_counts_N) + inputs.reads
    return np.array(sheet.vocabulary.tokens)[inputs.ids[places]]


def test_a_window_with_part_of_the_answer_is_taught_that_it_has_none(sheet):
    cuts = sheet.inputs.read_counts_N.cumsum()[:-1]
    taught = {
        "".join(tokens[1:]): tokens[labels.argmax(0)].tolist()
        for tokens, labels in zip(np.split(read_tokens(sheet), cuts), np.split(sheet.labels()[0], cuts), strict=True)
    }
    assert taught.pop("efghijkl") == ["h", "j"]
    assert {"abcdefgh", "ijklmnop"} < taught.keys() and all(edges == ["[CLS]"] * 2 for edges in taught.values())


def test_every_word_of_the_context_may_be_the_answer_and_none_of_the_question(sheet):
    tokens = read_tokens(sheet)
    assert set(tokens) == {"[CLS]", *CONTEXT.split()}
    for word in CONTEXT.split():
        assert sheet.decode(np.outer(tokens == word, [9, 9]))[0]["answer"] == word
