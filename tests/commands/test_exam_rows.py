"""What the exam asks, seen without a network."""

import numpy as np
import pytest
from support import numbered_store, random_documents, resolved

from bert_jax.pretraining import exam


def asked(monkeypatch, **settings):
    """Each batch that the network is given, and the scores. A target's loss is its label."""
    batches = []

    def score(_, batch):
        batches.append(batch)
        return {"mlm": {"loss": batch["labels"], "accuracy": 0 * batch["labels"], "guess": batch["labels"]}}

    monkeypatch.setattr(exam, "scorer", lambda _: score)
    monkeypatch.setattr(exam, "spread", lambda batch: batch)
    config = resolved(objective__sentence="none", exam__rows=11, **settings)
    return batches, exam.Exam(config, numbered_store(random_documents(0)), None).results(None)["metrics"]


def test_the_masks_are_the_same_at_any_training_rate_seed_and_batch_size(monkeypatch):
    _, scores = asked(monkeypatch, mask__rate=0.15, train__batch_size=8)
    assert asked(monkeypatch, mask__rate=0.4, seed=1, train__batch_size=3)[1] == scores


def test_every_row_is_scored_once_though_the_last_batch_is_short(monkeypatch):
    (full, short, *_), scores = asked(monkeypatch, train__batch_size=8)
    ids, labels, weights = (np.concatenate([full[name], short[name]]) for name in ("ids", "labels", "mlm_weights"))
    assert len(np.unique(ids[weights.any(1)], axis=0)) == weights.any(1).sum() == 11
    assert scores["mlm_loss"] == pytest.approx(labels[weights > 0].mean())
