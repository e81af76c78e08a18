"""BERT pre-training with Transformers on PyTorch. pretrain.py and sweep.py run this, on bert_jax's own rows."""

import json
import resource
import sys
import time

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from bert_jax import load_config
from bert_jax.config.resolve import resolve
from bert_jax.pretraining.inputs import training_batcher
from bert_jax.text.prepare import prepare_store

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def loss_function(peer, model):
    @torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")
    def loss_of(batch):
        inputs = {"input_ids": batch["ids"], "token_type_ids": batch["segments"], "attention_mask": batch["texts"]}
        labels = batch["labels"].where(batch["mlm_weights"] > 0, -100)
        if peer == "stock":
            labels = torch.full_like(batch["ids"], -100).scatter(1, batch["targets"], labels)
            return model(**inputs, labels=labels, next_sentence_label=batch["sentence_labels"]).loss
        hidden, pooled = model.bert(**inputs).to_tuple()
        tokens, pairs = model.cls(hidden.take_along_dim(batch["targets"][..., None], 1), pooled)
        return cross_entropy(tokens.flatten(0, 1), labels.flatten()) + cross_entropy(pairs, batch["sentence_labels"])

    if peer in ("compiled", "graphs") or (peer == "stock" and DEVICE == "cuda"):
        return torch.compile(loss_of, mode="reduce-overhead" if peer == "graphs" else None)
    return loss_of


def measure(peer, size, settings):
    """Tokens a second after the first logged step, and peak bytes."""
    config = resolve(load_config(size, settings))
    batcher = training_batcher(config, prepare_store(config.data))
    vocab_size, shape, warm_up = batcher.vocabulary.size, config.model, config.train.log_every
    model = transformers.BertForPreTraining(
        transformers.BertConfig(
            vocab_size=vocab_size if peer == "stock" else -(-vocab_size // 64) * 64,
            hidden_size=shape.width,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            intermediate_size=shape.feed_forward,
        )
    )
    model.to(DEVICE).train()
    optimizer, loss_of = torch.optim.AdamW(model.parameters(), 1e-4, fused=True), loss_function(peer, model)
    batches = [batcher.training_batch(step) for step in range(config.train.steps)]
    tensors = [{name: torch.tensor(x.astype(np.int64), device=DEVICE) for name, x in rows.items()} for rows in batches]

    def train(some):
        for batch in some:
            loss = loss_of(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the device
        return time.perf_counter()

    start, end = train(tensors[:warm_up]), train(tensors[warm_up:])
    tokens = sum(np.count_nonzero(batch["texts"]) for batch in batches[warm_up:])
    resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "speed": tokens / (end - start),
        "bytes": torch.cuda.max_memory_allocated() if DEVICE == "cuda" else resident,
    }


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:3], json.loads(sys.argv[3]))))
