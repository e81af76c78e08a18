"""`tag`: entities, from one tag for each word. Shapes: N sentences, U words (or pieces), W windows, C tags."""

import dataclasses
import itertools
import re
import unicodedata

import numpy as np

from bert_jax.batches.packing import Inputs, frame
from bert_jax.objectives.task import Head
from bert_jax.tasks.data.examples import Entity, Sentence
from bert_jax.tasks.metrics import entities_from_tags, entity_scores
from bert_jax.tasks.sheet import Marks, Prediction, Sheet, softmax, windows
from bert_jax.text.tokens import tokenize

_MOST_MISALIGNED = 0.01  # the share of entities that may cut through a word before every piece gets its own tag


def tags_for(types: tuple[str, ...]) -> tuple[str, ...]:
    return "O", *(f"{place}-{name}" for name in types for place in "BI")


class Tags(Sheet):
    def encode(self) -> Inputs:
        """A word is read at its first piece, or left to right at its last. A long sentence takes several windows."""
        tokens = tokenize(self.vocabulary, [sentence.text for sentence in self.examples])
        words = [
            _words(sentence, tokens.spans[begin:end], tokens.starts_word[begin:end] | self.head.tags_pieces)
            for sentence, (begin, end) in zip(self.examples, itertools.pairwise(tokens.starts), strict=True)
        ]
        self.spans = [spans_Ux2 for _, spans_Ux2 in words]
        firsts_U = np.concatenate([start + firsts for start, (firsts, _) in zip(tokens.starts, words, strict=False)])
        reads_U = np.append(firsts_U, len(tokens.ids))[1:] - 1 if self.causal else firsts_U
        texts_N = np.flatnonzero(np.diff(tokens.starts))
        parts = windows(tokens, texts_N, np.full(len(texts_N), self.length - 2), self.length)
        counts_W = reads_U.searchsorted(parts.owned_ends_W) - reads_U.searchsorted(parts.owned_begins_W)
        reads_U = 1 + reads_U - np.repeat(parts.slices.begins_N, counts_W)
        return frame(self.vocabulary, parts.slices)._replace(reads=reads_U, read_counts_N=counts_W)

    def fitted_head(self) -> Head:
        is_aligned = [
            entity.start in spans_Ux2[:, 0] and entity.end in spans_Ux2[:, 1]
            for sentence, spans_Ux2 in zip(self.examples, self.spans, strict=True)
            for entity in (sentence.entities if sentence.words is None else ())
        ]
        return dataclasses.replace(self.head, tags_pieces=is_aligned.count(False) > _MOST_MISALIGNED * len(is_aligned))

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        numbers, labels = {tag: number for number, tag in enumerate(self.head.labels)}, []
        for sentence, spans_Ux2 in zip(self.examples, self.spans, strict=True):
            labels.append(np.zeros(len(spans_Ux2), np.int32))
            for entity in sentence.entities:
                inside = np.flatnonzero((spans_Ux2[:, 1] > entity.start) & (spans_Ux2[:, 0] < entity.end))
                labels[-1][inside] = numbers[f"I-{entity.type}"]
                labels[-1][inside[:1]] = numbers[f"B-{entity.type}"]
        return np.concatenate(labels), np.ones(len(self.inputs.reads), np.float32)

    def decode(self, logits_UxC: np.ndarray) -> list[Prediction]:
        # A published model may name bare types, as if every tag were I-.
        names = [tag if re.match(r"O$|[BIESLU]-", tag) else f"I-{tag}" for tag in self.head.labels]
        tags_U, shares_U = [names[best] for best in logits_UxC.argmax(1)], softmax(logits_UxC).max(1)
        predictions, at = [], 0
        for sentence, spans_Ux2 in zip(self.examples, self.spans, strict=True):
            entities = []
            for first, stop, name in entities_from_tags(tags_U[at : at + len(spans_Ux2)]):
                start, end = int(spans_Ux2[first, 0]), int(spans_Ux2[stop - 1, 1])
                found = {"text": sentence.text[start:end], "type": name, "start": start, "end": end}
                entities.append(found | {"probability": float(shares_U[at + first : at + stop].mean())})
            predictions.append({"entities": entities})
            at += len(spans_Ux2)
        return predictions

    def mark(self, predictions: list[Prediction]) -> Marks:
        found = [[Entity(x["start"], x["end"], x["type"]) for x in row["entities"]] for row in predictions]
        return Marks(*entity_scores([sentence.entities for sentence in self.examples], found))


def _words(sentence: Sentence, spans_nx2: np.ndarray, starts_word_n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's first token and its characters. The words are the file's own, if it has any, that have tokens."""
    if not len(spans_nx2):
        return np.zeros(0, np.int64), spans_nx2
    if sentence.words:
        given_Ux2 = np.array(sentence.words)
        owners_n = np.maximum(given_Ux2[:, 0].searchsorted(spans_nx2[:, 0], side="right") - 1, 0)
        owners_U, firsts_U = np.unique(owners_n, return_index=True)
        return firsts_U, given_Ux2[owners_U]
    # SentencePiece keeps "Paris," as one word. And the pieces of one character, or a bare space, begin no new word.
    is_mark_n = np.array([_is_punctuation(sentence.text[start:end]) for start, end in spans_nx2.tolist()])
    is_new_n = starts_word_n | is_mark_n | np.append(False, is_mark_n[:-1])
    is_new_n[1:] &= spans_nx2[1:, 0] > spans_nx2[:-1, 0]
    firsts_U = np.flatnonzero(is_new_n)
    return firsts_U, np.stack([spans_nx2[firsts_U, 0], np.maximum.reduceat(spans_nx2[:, 1], firsts_U)], 1)


def _is_punctuation(piece: str) -> bool:
    return bool(piece) and all(unicodedata.category(letter)[0] == "P" for letter in piece)
