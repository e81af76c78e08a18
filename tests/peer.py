"""Transformers' side of a comparison, for tests marked `outside`."""

import numpy as np

from bert_jax.batches.packing import ranges

TINY = "google/bert_uncased_L-2_H-128_A-2"
TEXTS = ["First Ann planted the seeds, and then she left.", "Paris ガス 東京", "Hello!"]


def their_outputs(their_model, tokenizer, texts=TEXTS, **options):
    """Of one padded batch, with the mask that says which tokens are real."""
    import torch

    batch = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        return their_model.eval()(**batch, **options), batch


def at_every_token(model, texts=TEXTS):
    inputs = model.encode(texts)[1]
    return inputs._replace(reads=ranges(0, inputs.sizes_N), read_counts_N=inputs.sizes_N)


def assert_same_outputs(model, their_model, tokenizer, texts=TEXTS):
    """The same ids; and the same logits of whatever head the model has, or else the same last layer."""
    inputs = at_every_token(model, texts)
    theirs, batch = their_outputs(their_model, tokenizer, texts, output_hidden_states=True)
    is_real = batch["attention_mask"].bool()
    assert not is_real.all() and inputs.ids.tolist() == batch["input_ids"][is_real].tolist()
    if not model.head and not model.predicts_tokens:
        ours, expected = model.read(inputs, "vectors")[:, 0], theirs.hidden_states[-1][is_real]
    elif not model.head:
        ours, expected = model.read(inputs, "token_logits"), theirs.logits[is_real]
    elif model.head.kind == "qa":
        ours = model.read(inputs, "task_logits")
        expected = np.stack([theirs.start_logits[is_real], theirs.end_logits[is_real]], 1)
    elif model.head.kind == "tag":
        ours, expected = model.read(inputs, "task_logits"), theirs.logits[is_real]
    else:
        ours, expected = model.read(inputs, "task_logits")[inputs.reads == 0], theirs.logits
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=1e-5)
    return np.abs(ours - np.asarray(expected)).max()
