"""Builds a store in passes: read and check every document, learn the vocabulary, then encode."""

import array
import collections
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import IO

import numpy as np
from etils import epath

from bert_jax.config.schema import DataConfig
from bert_jax.console import progress, say
from bert_jax.errors import UserError
from bert_jax.text import wordpiece
from bert_jax.text.encoding import Encoder
from bert_jax.text.held_out import choose_held_out, hash_document
from bert_jax.text.japanese import MeCab, count_kana
from bert_jax.text.sources import Part
from bert_jax.text.store import write_store
from bert_jax.text.tokens import HALF_A_CHARACTER
from bert_jax.text.vocabulary import Vocabulary
from bert_jax.text.workers import map_batches

BATCH_CHARACTERS = 500_000

Batch = list[tuple[int, str]]  # documents, each after its hash


class Spool:
    """Cleaned documents in a nameless file, so that the source is unpacked and parsed only once."""

    def __init__(self, file: IO[bytes], documents: Iterable[str]) -> None:
        self.file = file
        self.hashes = array.array("Q")
        self.characters = self.kana = self.empty = self.batches = 0
        batch: Batch = []
        spooled = 0
        for text in map(clean_document, documents):
            if not text:
                self.empty += 1
                continue
            if self.characters - spooled > BATCH_CHARACTERS:
                self._write(batch)
                batch, spooled = [], self.characters
            self.hashes.append(hash_document(text))
            batch.append((self.hashes[-1], text))
            self.characters += len(text)
        self._write(batch)

    def _write(self, batch: Batch) -> None:
        pickle.dump(batch, self.file)
        self.batches += 1
        self.kana += count_kana("".join(text for _, text in batch))

    def read(self, description: str) -> Iterator[Batch]:
        self.file.seek(0)
        with progress(description, total=self.characters, unit=" characters", unit_scale=True) as bar:
            for _ in range(self.batches):
                batch = pickle.load(self.file)
                yield batch
                bar.update(sum(len(text) for _, text in batch))


def clean_document(text: str) -> str:
    """One paragraph a line, without blank lines or margins: the same whichever format held it."""
    try:
        text.encode()
    except UnicodeEncodeError:
        text = HALF_A_CHARACTER.sub("\ufffd", text)
    return "\n".join(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def build_store(folder: epath.Path, parts: list[Part], vocabulary: Vocabulary | None, data: DataConfig) -> None:
    """Fills an empty local folder. Without a vocabulary, one is learned from the training documents."""
    with tempfile.TemporaryFile(dir=folder) as file:
        spool = Spool(file, _read_parts(parts))
        if not spool.characters:
            raise UserError(f"data.source: {data.source} holds no text. Name a source that is not empty.")
        split_of = choose_held_out(np.asarray(spool.hashes), data.held_out).split_of
        if vocabulary is None:
            vocabulary = _learn(spool, split_of, data)
        batches = ([(split_of(key), text) for key, text in batch] for batch in spool.read("Tokenizing"))
        facts = {
            "synthetic": any(part.synthetic for part in parts),
            "skipped_empty": spool.empty,
            "kana_share": spool.kana / spool.characters,
        }
        with closing(map_batches(Encoder(vocabulary, data.language).encode_named, batches, spool.batches)) as encoded:
            write_store(folder, encoded, vocabulary, facts)


def choose_mecab(data: DataConfig) -> MeCab | None:
    """What cuts the words of a learned vocabulary, if BERT's own rules do not."""
    return MeCab(data.dictionary, data.lowercase) if data.language == "ja" else None


def _learn(spool: Spool, split_of: Callable[[int], str], data: DataConfig) -> Vocabulary:
    training = ([text for key, text in batch if split_of(key) == "train"] for batch in spool.read("Learning words"))
    sample = _mark_sample(training, wordpiece.SAMPLE_CHARACTERS / spool.characters)
    if mecab := choose_mecab(data):
        return wordpiece.learn_japanese(sample, spool.batches, data.vocab_size, mecab)
    return wordpiece.learn_wordpiece(itertools.chain.from_iterable(sample), data.vocab_size, data.lowercase)


def _read_parts(parts: list[Part]) -> Iterator[str]:
    """Ends by saying how each kind of file was understood, so that a stray README or a wrong guess shows."""
    names = collections.defaultdict(list)
    with progress("Reading", unit=" documents", unit_scale=True) as bar:
        for number, part in enumerate(parts, 1):
            bar.set_postfix_str(f"file {number} of {len(parts)}", refresh=False)
            layout, documents = part.read()
            has_text = False
            for text in documents:
                has_text = has_text or bool(text.strip())
                yield text
                bar.update()
            names[layout if has_text else "empty"].append(part.name)
    for layout, (first, *others) in names.items():
        say(f"Read {first}{f' and {len(others):,} more' if others else ''} as {layout}.")


def _mark_sample(batches: Iterable[list[str]], share: float) -> Iterator[list[wordpiece.Marked]]:
    """Marks `share` of the text, evenly spread over the corpus."""
    owed = 0.0
    for batch in batches:
        marked = []
        for text in batch:
            marked.append((text, in_sample := owed >= 0))
            owed += len(text) * (share - in_sample)
        yield marked
