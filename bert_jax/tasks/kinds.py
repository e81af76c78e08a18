"""The kinds of task, and what all of them do alike."""

from typing import Any

import numpy as np

from bert_jax.pretrained.model import Model
from bert_jax.tasks.answering import Answers, withheld_below
from bert_jax.tasks.sheet import Prediction, Sheet
from bert_jax.tasks.tagging import Tags
from bert_jax.tasks.whole_texts import Classes, Scores

SHEETS: dict[str, type[Sheet]] = {"classify": Classes, "regress": Scores, "tag": Tags, "qa": Answers}


def make_sheet(examples: list[Any], model: Model, length: int) -> Sheet:
    assert model.head
    return SHEETS[model.head.kind](examples, model, length)


def answer(sheet: Sheet, model: Model, threshold: float | None = None) -> list[Prediction]:
    """Only a model that answers questions may have a `threshold`."""
    has_reads = len(sheet.inputs.reads)  # not if no sentence to tag has a token
    logits = model.read(sheet.inputs, "task_logits") if has_reads else np.zeros((0, sheet.head.outputs))
    predictions = sheet.decode(logits)
    return predictions if threshold is None else withheld_below(threshold, predictions)
