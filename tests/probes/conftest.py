import functools

import jax
import numpy as np
import pytest
from support import network_and_batch

from bert_jax.pretrained.model import Model
from bert_jax.text.vocabulary import BERT_SPECIALS, bert_tokenizer, make_vocabulary

WORDS = "the a cat dog bird sees runs is in was born Paris Rome Ann Bob . , ( ) ##s ##ing 猫 犬 が を 見 る 1941"


@pytest.fixture(scope="session")
def make_model():
    """Models with random weights, whose settings are written objective__token="clm"."""
    tokens = [*WORDS.split(), *BERT_SPECIALS]
    tokens += [f"w{number}" for number in range(100 - len(tokens))]
    vocabulary = make_vocabulary(bert_tokenizer({token: at for at, token in enumerate(tokens)}, False), {}, "made up")

    @functools.cache
    def make(layers=2, **settings):
        shape = {"model__width": 32, "objective__sentence": "none"} | ({"model__layers": layers} if layers else {})
        network, params, _ = network_and_batch(**shape | settings)
        return Model("made up", "bert", network.config, vocabulary, "", 100, params, network.causal)

    return make


@pytest.fixture(scope="session")
def model(make_model):
    return make_model(model__block="bert")


@pytest.fixture(scope="session")
def read_alone():
    """A method of the model on one text, at every position, with nothing packed, shared or cached beside it."""
    apply = jax.jit(
        lambda reader, params, batch, *options: reader.apply({"params": params}, batch, *options[1], method=options[0]),
        static_argnums=(0, 3, 4),
    )

    def read(model, ids, method, *options):
        row = np.zeros((1, 24), np.int32)
        places = np.arange(24)[None]
        row[0, : len(ids) + 2] = [model.vocabulary.cls, *ids, model.vocabulary.sep]
        batch = {"ids": row, "segments": 0 * row, "texts": places < len(ids) + 2, "positions": places, "reads": places}
        return np.asarray(apply(model.reader, model.params, batch, method, options))[0]

    return read
