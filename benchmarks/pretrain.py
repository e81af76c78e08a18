"""Tokens a second of `bert-jax pretrain` beside Transformers on PyTorch, on the same rows, in turns.

    python benchmarks/pretrain.py 'wiki/*.jsonl.xz' --sizes tiny mini

Each measurement is a process of its own. All train BERT with MLM, NSP, dropout, clipping and AdamW; none counts
padding or compilation. Ours builds its batches as it goes, while the peers get theirs ready made.

stock     BertForPreTraining as shipped (on a GPU, under torch.compile)
tuned     scores only the targets, and pads the vocabulary
best      tuned, with the allocator settings that bert_jax gives itself
compiled  best, under torch.compile
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bert_jax import load_config
from bert_jax.config.resolve import resolve
from bert_jax.pretraining.inputs import training_batcher
from bert_jax.text.prepare import prepare_store

KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
WARM_UP = 2


def time_peer(peer, size, settings):
    import torch
    import transformers
    from torch.nn.functional import cross_entropy

    config = resolve(load_config(size, settings))
    batcher = training_batcher(config, prepare_store(config.data))
    vocab_size, shape = batcher.vocabulary.size, config.model
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.BertForPreTraining(
        transformers.BertConfig(
            vocab_size=vocab_size if peer == "stock" else -(-vocab_size // 64) * 64,
            hidden_size=shape.width,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            intermediate_size=shape.feed_forward,
        )
    )
    model.to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    @torch.autocast(device, torch.bfloat16, enabled=device == "cuda")
    def loss_of(batch):
        inputs = {"input_ids": batch["ids"], "token_type_ids": batch["segments"], "attention_mask": batch["texts"]}
        labels = batch["labels"].where(batch["mlm_weights"] > 0, -100)
        if peer == "stock":
            labels = torch.full_like(batch["ids"], -100).scatter(1, batch["targets"], labels)
            return model(**inputs, labels=labels, next_sentence_label=batch["sentence_labels"]).loss
        hidden, pooled = model.bert(**inputs).to_tuple()
        tokens, pairs = model.cls(hidden.take_along_dim(batch["targets"][..., None], 1), pooled)
        return cross_entropy(tokens.flatten(0, 1), labels.flatten()) + cross_entropy(pairs, batch["sentence_labels"])

    if peer == "compiled" or (peer == "stock" and device == "cuda"):
        loss_of = torch.compile(loss_of)
    batches = [batcher.training_batch(step) for step in range(WARM_UP + config.train.steps)]
    tensors = [{name: torch.tensor(x.astype(np.int64), device=device) for name, x in rows.items()} for rows in batches]

    def train(some):
        for batch in some:
            loss = loss_of(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # waits for the device
        return time.perf_counter()

    start, end = train(tensors[:WARM_UP]), train(tensors[WARM_UP:])
    return sum(np.count_nonzero(batch["texts"]) for batch in batches[WARM_UP:]) / (end - start)


def measure(who, size, settings):
    """The first steps are left out, for everyone."""
    with tempfile.TemporaryDirectory() as workdir:
        if who == "bert_jax":
            command = ["-m", "bert_jax", "pretrain", f"--config={size}", f"--workdir={workdir}", "--json"]
            command += [f"--config.{name}={value}" for name, value in settings.items()]
        else:
            command = [__file__, "-", "--peer", who, size, json.dumps(settings)]
        environment = os.environ | (KEEP_FREED_MEMORY if who in ("best", "compiled") else {})
        done = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, env=environment, check=True)
        if who != "bert_jax":
            return float(done.stdout)
        first, *_, last = map(json.loads, Path(workdir, "metrics.jsonl").read_text().splitlines())
    return (last["tokens"] - first["tokens"]) / (last["seconds"] - first["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="as for data.source")
    parser.add_argument("--sizes", nargs="+", default=["tiny", "mini"])
    parser.add_argument("--peers", nargs="+", default=["stock", "tuned", "best", "compiled"])
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--steps", type=int, default=16, help="the stock peer takes a quarter as many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        peer, size, settings = arguments.peer
        print(time_peer(peer, size, json.loads(settings)))
        return

    settings = {"data.source": arguments.source, "data.length": arguments.length, "data.held_out": 0}
    settings |= {"train.batch_size": arguments.batch_size, "exam.every": arguments.steps, "train.log_every": WARM_UP}
    vocab_size = prepare_store(resolve(load_config("base", settings)).data).vocabulary.size
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}, vocabulary {vocab_size:,}\n")
    print("| Size | Who | Tokens/s, median | Range | bert_jax is |\n|---|---|---|---|---|")
    for size in arguments.sizes:
        speeds = {who: [] for who in ("bert_jax", *arguments.peers)}
        for who in list(speeds) * arguments.rounds:
            steps = max(1, arguments.steps // 4) if who == "stock" else arguments.steps
            speeds[who].append(measure(who, size, settings | {"train.steps": steps}))
        for who, found in speeds.items():
            median, ratio = statistics.median(found), statistics.median(speeds["bert_jax"]) / statistics.median(found)
            print(
                f"| {size} | {who} | {median:,.0f} | {min(found):,.0f}-{max(found):,.0f} | {ratio:.2f}x |", flush=True
            )


if __name__ == "__main__":
    main()
