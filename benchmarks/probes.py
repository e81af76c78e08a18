"""LAMA and BLiMP beside a plain Transformers loop on the same rows: the scores, and the processor seconds.

    python benchmarks/probes.py lama google-bert/bert-base-cased lama/TREx --limit 22
    python benchmarks/probes.py blimp google/bert_uncased_L-2_H-128_A-2 blimp --limit 100

The loop takes one fact, or one sentence's masked copies, at a time. Our seconds include any compilation.
"""

import argparse
import time

import numpy as np
import torch
import transformers

from bert_jax import load_model
from bert_jax.probes.run import load_probe


def plain_lama(lama, tokenizer, model):
    """For WordPiece models, where a word is the same token alone as in a sentence."""

    def is_right(before, answer, after):
        ids = tokenizer(before + tokenizer.mask_token + after, return_tensors="pt").input_ids
        return model(ids).logits[ids == tokenizer.mask_token_id].argmax().item() == tokenizer.encode(answer)[1]

    kept = [[fact for fact in facts if len(tokenizer.tokenize(fact.answer)) == 1] for facts in lama.facts.values()]
    print(f"{sum(map(len, kept)):,} facts")
    return np.mean([np.mean([is_right(*fact) for fact in facts]) for facts in kept if facts])


def plain_blimp(blimp, tokenizer, model):
    def score(sentence):
        ids = tokenizer(sentence, return_tensors="pt").input_ids[0]
        rows, copies = torch.arange(len(ids) - 2), ids.repeat(len(ids) - 2, 1)
        copies[rows, rows + 1] = tokenizer.mask_token_id
        return model(copies).logits[rows, rows + 1].log_softmax(1)[rows, ids[1:-1]].sum().item()

    return np.mean([np.mean([score(good) > score(bad) for good, bad in pairs]) for pairs in blimp.pairs.values()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", choices=["lama", "blimp"])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--limit", type=int, default=0)
    given = parser.parse_args()
    probe, ours = load_probe(given.probe, given.data, limit=given.limit), load_model(given.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    theirs = transformers.AutoModelForMaskedLM.from_pretrained(given.model).eval().requires_grad_(False)
    plain = {"lama": plain_lama, "blimp": plain_blimp}[given.probe]
    for name, score in {
        "bert_jax": lambda: probe.run(ours)["metrics"][probe.metric],
        "Transformers": lambda: plain(probe, tokenizer, theirs),
    }.items():
        began = time.process_time()
        print(f"{name:<14}{probe.metric} {score():.4f}  {time.process_time() - began:.1f} s", flush=True)


if __name__ == "__main__":
    main()
