"""Millions of tokens a second that one core turns into batches, beside Transformers' MLM collator.

    python benchmarks/batches.py 'wiki/*.jsonl.xz'

Ours draws rows from the store and masks them. The collator gets finished rows, and only pads and masks them.
"""

import argparse
import time

import numpy as np
import torch
import transformers

from bert_jax import load_config
from bert_jax.batches.batcher import originals
from bert_jax.config.resolve import resolve
from bert_jax.config.schema import FIELDS, PACKED_FORMATS, PAIR_FORMATS
from bert_jax.pretraining.inputs import training_batcher
from bert_jax.text.prepare import prepare_store

UNITS = FIELDS["mask.unit"].metadata["allowed"]


def millions_a_second(build, count_tokens, steps=300):
    speeds = []
    for step in range(steps):
        start = time.perf_counter()
        batch = build(step)
        seconds = time.perf_counter() - start
        speeds.append(count_tokens(batch) / seconds / 1e6)
    return np.median(speeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="as for data.source")
    parser.add_argument("--batch_size", type=int, default=256)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--vocab_size", type=int, default=30522)
    arguments = parser.parse_args()
    settings = {"data.source": arguments.source, "data.length": arguments.length, "objective.sentence": "none"}
    settings |= {"train.batch_size": arguments.batch_size, "data.vocab_size": arguments.vocab_size}
    store = prepare_store(resolve(load_config("base", settings)).data)

    def batcher(name, unit):
        return training_batcher(
            resolve(load_config("base", settings | {"data.format": name, "mask.unit": unit})), store
        )

    torch.set_num_threads(1)
    collate = transformers.DataCollatorForLanguageModeling(transformers.AutoTokenizer.from_pretrained(str(store.path)))
    batch = batcher("random_pairs", "token").training_batch(0)
    rows = [
        {"input_ids": ids[:length].tolist(), "special_tokens_mask": (ids[:length] < 5).astype(int).tolist()}
        for ids, length in zip(originals(batch), batch["texts"].sum(1), strict=True)
    ]
    peer = millions_a_second(lambda _: collate(rows), lambda batch: int(batch["attention_mask"].sum()))

    print(f"Transformers' collator: {peer:.2f}\n\n| Format | {' | '.join(UNITS)} |\n{'|---' * (len(UNITS) + 1)}|")
    for name in (*PAIR_FORMATS, *PACKED_FORMATS):
        builders = (batcher(name, unit).training_batch for unit in UNITS)
        speeds = (millions_a_second(build, lambda batch: np.count_nonzero(batch["texts"])) for build in builders)
        print(f"| {name} | {' | '.join(f'{speed:.1f} ({speed / peer:.0f}x)' for speed in speeds)} |")


if __name__ == "__main__":
    main()
