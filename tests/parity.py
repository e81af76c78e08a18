"""Comparing a vocabulary with Transformers' tokenizer."""

import itertools

from bert_jax.text.tokens import tokenize

MODEL_TYPES = ["bert", "roberta", "albert", "electra", "modernbert"]
MASKED = ["Paris ガス 東京", "a  [MASK] b[MASK]. [MASK]c, isn't [MASK]", "東京は[MASK]の首都です。", "[MASK][MASK]"]


def each_text(tokens):
    """Its ids, spans and word starts, as lists."""
    return [[part[start:end].tolist() for part in tokens[:3]] for start, end in itertools.pairwise(tokens.starts)]


def assert_same_as_transformers(vocabulary, reference, texts):
    """Alone, decoded, and as a pair."""
    found = [ids for ids, _, _ in each_text(tokenize(vocabulary, texts, masks=True))]
    shown = [text.replace("[MASK]", reference.mask_token) for text in texts]
    cls, sep = vocabulary.cls, vocabulary.sep
    assert reference(shown).input_ids == [[cls, *ids, sep] for ids in found]
    for ids in [*found[-9:], *([index] for index in found[0])]:
        assert vocabulary.decode(ids) == reference.decode(ids)
    pair = [cls, *found[0], *[sep] * vocabulary.pair_separators, *found[-1], sep]
    assert reference(shown[0], shown[-1]).input_ids == pair
