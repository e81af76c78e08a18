"""Stores in memory, small configs and a command runner, for tests."""

import dataclasses
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from bert_jax.batches.batcher import Batcher
from bert_jax.config.presets import load_config
from bert_jax.config.resolve import resolve
from bert_jax.pretraining.job import pretrain
from bert_jax.pretraining.network import make_network
from bert_jax.text.store import Split, Store
from bert_jax.text.tokenizer import Vocabulary

# Scattered on purpose: nothing may assume where the special tokens lie.
PAD, UNK, CLS, SEP, MASK = 1, 3, 0, 2, 7
SPECIALS = (CLS, PAD, SEP, UNK, MASK)
FIRST_ID = 8

# One shape for most tests that train, so that they share a compiled step.
SMALL = {
    "data.source": "builtin:stories",
    "mask.rate": 0.15,
    "model.layers": 1,
    "model.width": 32,
    "model.dropout": 0.1,
    "model.attention_dropout": 0.1,
    "train.batch_size": 8,
    "train.steps": 6,
    "exam.rows": 16,
}


def small_config(preset="toy", **settings):
    """Settings are written mask__rate=0.3."""
    return load_config(preset, SMALL | dotted(settings))


def dotted(settings):
    return {name.replace("__", "."): value for name, value in settings.items()}


def flags(**settings):
    return ["--config=toy", *(f"--config.{name}={value}" for name, value in (SMALL | dotted(settings)).items())]


def resolved(preset="toy", **settings):
    config = load_config(preset, {"data.source": "in memory", "train.precision": "float32"})
    if config.mask.rate == 0.2:  # the toy size's
        config.mask.rate = 0.15
    return resolve(load_config(config, dotted(settings)))


def numbered_store(documents, longest_word=1, vocab_size=None):
    """`documents` lists sentence lengths. Token n of the text has id FIRST_ID + n, so rows show where they are from."""
    sentences = np.cumsum([0, *(length for document in documents for length in document)])
    offsets = np.cumsum([0, *map(sum, documents)])
    random = np.random.default_rng(0)
    starts_word = np.zeros(sentences[-1] * (longest_word + 1), bool)
    sizes = np.minimum(random.geometric(0.65, sentences[-1]), longest_word)
    starts_word[sizes.cumsum()] = starts_word[sentences] = True
    vocab_size = vocab_size or FIRST_ID + sentences[-1]
    ids = FIRST_ID + np.arange(sentences[-1]) % (vocab_size - FIRST_ID)
    split = Split((ids << 1 | starts_word[: len(ids)]).astype(np.uint32), sentences, offsets)
    vocabulary = Vocabulary(list(map(str, range(vocab_size))), PAD, CLS, SEP, MASK, UNK, SPECIALS, "")
    return Store(None, "", False, vocabulary, split, split, split, np.bincount(ids, minlength=vocab_size))


def random_documents(seed, count=60, most_sentences=30, longest_sentence=30):
    random = np.random.default_rng(seed)
    return [random.integers(1, longest_sentence + 1, random.integers(1, most_sentences + 1)) for _ in range(count)]


def batcher_of(store, preset="toy", **settings):
    return Batcher(store, store.train, resolved(preset, **settings))


def rows_of(batcher, count, start=0):
    return batcher.batch_at(np.arange(start, start + count), batcher.config.mask.rate)


def network_and_batch(preset="toy", rows=6, vocab_size=100, **settings):
    """A network with every weight random (biases and norms too), and padded rows for it, without dropout keys."""
    store = numbered_store(random_documents(0, 30, 4, 12), longest_word=3, vocab_size=vocab_size)
    batcher = batcher_of(store, preset, **settings)
    network, batch = make_network(batcher.config, vocab_size), rows_of(batcher, rows)
    return network, _random_like(jax.eval_shape(network.init, jax.random.key(0), batch)["params"]), batch


@functools.cache
def small_run(preset="toy", **settings):
    """A finished run's folder, trained once for all the tests that only read it."""
    workdir = Path(tempfile.mkdtemp(dir=os.environ["BERT_JAX_CACHE"]))
    pretrain(small_config(preset, **settings), workdir)
    return workdir


def scrambled(model):
    """Every weight random, biases and norms too, so that a mix-up of any two shows."""
    return dataclasses.replace(model, params=_random_like(model.params))


def _random_like(tree):
    random = np.random.default_rng(1)

    def fill(path, shape):
        return (("scale" in str(path)) + 0.2 * random.standard_normal(shape.shape)).astype(np.float32)

    return jax.tree.map_with_path(fill, tree)


def bert_jax_command(*arguments):
    return [sys.executable, "-m", "bert_jax", *map(str, arguments)]


def run_json(*arguments, **options):
    done = subprocess.run(bert_jax_command(*arguments, "--json"), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def logged(workdir):
    """metrics.jsonl without the clock."""
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if "seconds" not in name} for line in lines]
