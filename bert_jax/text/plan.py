"""What all workers must agree on before any can tokenize: the vocabulary, and which documents are held out.

Both come from a sample that depends on the files alone. So workers that find no saved plan each make the same one.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.errors import UserError
from bert_jax.files import read_record, write_record
from bert_jax.text import wordpiece
from bert_jax.text.held_out import HeldOut, choose_held_out, hash_document
from bert_jax.text.japanese import MeCab
from bert_jax.text.reading import Spool
from bert_jax.text.shares import Share, size_of
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.vocabulary import Vocabulary

PLAN = "plan.json"  # written last
WHOLE_BYTES = 500_000_000  # a corpus of up to this size, as stored, is its own sample
SAMPLE_SHARES, SAMPLE_CHARACTERS = 64, 500_000_000  # for a larger one


def choose_sample(shares: list[Share]) -> tuple[dict[int, Share], float]:
    """Shares from all over the corpus, and how many characters to take from the start of each."""
    if len(shares) == 1 or sum(map(size_of, shares)) <= WHOLE_BYTES:
        return dict(enumerate(shares)), math.inf
    numbers = np.linspace(0, len(shares) - 1, min(SAMPLE_SHARES, len(shares))).round().astype(int).tolist()
    return {number: shares[number] for number in numbers}, SAMPLE_CHARACTERS / len(numbers)


def save_plan(folder: epath.Path, sample: Spool, data: DataConfig) -> None:
    if not sample.characters:
        raise UserError(f"data.source: {data.source} holds no text. Name a source that is not empty.")
    held_out = choose_held_out(np.asarray(sample.hashes), data.held_out)
    if data.tokenizer == "train":
        _learn(sample, held_out, data).save(folder)
    write_record(folder / PLAN, dataclasses.asdict(held_out))


def load_plan(folder: epath.Path, published: Vocabulary | None) -> tuple[Vocabulary, HeldOut]:
    held_out = HeldOut(**read_record(folder / PLAN))
    return published or load_vocabulary(folder), held_out


def choose_mecab(data: DataConfig) -> MeCab | None:
    """What cuts the words of a learned vocabulary, if BERT's own rules do not."""
    return MeCab(data.dictionary, data.lowercase) if data.language == "ja" else None


def _learn(sample: Spool, held_out: HeldOut, data: DataConfig) -> Vocabulary:
    training = (
        [text for text in batch.documents if held_out.split_of(hash_document(text)) == "train"]
        for batch in sample.read("Learning words")
    )
    marked = _mark(training, wordpiece.SAMPLE_CHARACTERS / sample.characters)
    if mecab := choose_mecab(data):
        return wordpiece.learn_japanese(marked, len(sample.shares), data.vocab_size, mecab)
    return wordpiece.learn_wordpiece(itertools.chain.from_iterable(marked), data.vocab_size, data.lowercase)


def _mark(batches: Iterable[list[str]], fraction: float) -> Iterator[list[wordpiece.Marked]]:
    """Marks that `fraction` of the text, evenly spread."""
    owed = 0.0
    for batch in batches:
        marked = []
        for text in batch:
            marked.append((text, is_marked := owed >= 0))
            owed += len(text) * (fraction - is_marked)
        yield marked
