"""`classify` and `regress`: one answer for a text, or for a pair. Shapes: N examples, C classes."""

import numpy as np

from bert_jax.batches.packing import Inputs, Slices, frame
from bert_jax.tasks.metrics import classification_scores, regression_scores
from bert_jax.tasks.sheet import Marks, Prediction, Sheet, softmax
from bert_jax.text.tokens import tokenize


class _WholeTexts(Sheet):
    def encode(self) -> Inputs:
        """A pair that is too long loses the end of its longer text."""
        is_pair = any(example.pair is not None for example in self.examples)
        first = tokenize(self.vocabulary, [example.text for example in self.examples])
        second = tokenize(self.vocabulary, [example.pair or "" for example in self.examples]) if is_pair else None
        firsts_N = np.diff(first.starts)
        seconds_N = np.diff(second.starts) if second else 0 * firsts_N
        room = self.length - 2 - is_pair * self.vocabulary.pair_separators
        self.cut_short = int((firsts_N + seconds_N > room).sum())
        firsts_N = np.minimum(firsts_N, np.maximum(room - seconds_N, (room + 1) // 2))
        seconds_N = np.minimum(seconds_N, room - firsts_N)
        parts = [(first, firsts_N), *([(second, seconds_N)] if second else [])]
        inputs = frame(self.vocabulary, *(Slices(x.ids, x.starts[:-1], x.starts[:-1] + sizes) for x, sizes in parts))
        return inputs._replace(reads=inputs.sizes_N - 1) if self.causal else inputs  # only the last token sees all


class Classes(_WholeTexts):
    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        numbers = {label: number for number, label in enumerate(self.head.labels)}
        labels_N = np.array([numbers[example.label] for example in self.examples], np.int32)
        return labels_N, np.ones(len(labels_N), np.float32)

    def decode(self, logits_NxC: np.ndarray) -> list[Prediction]:
        labels = self.head.labels
        return [
            {
                "label": labels[best],
                "probability": shares[best],
                "probabilities": dict(zip(labels, shares, strict=True)),
            }
            for best, shares in zip(logits_NxC.argmax(1).tolist(), softmax(logits_NxC).tolist(), strict=True)
        ]

    def mark(self, predictions: list[Prediction]) -> Marks:
        gold, guesses = [example.label for example in self.examples], [row["label"] for row in predictions]
        return Marks(*classification_scores(gold, guesses, self.head.labels))


class Scores(_WholeTexts):
    """The head learns standardised scores, so that one learning rate suits stars and prices alike."""

    def scale(self) -> tuple[float, float]:
        scores_N = np.array([example.label for example in self.examples])
        return float(scores_N.mean()), float(scores_N.std()) or 1.0

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = self.scale()
        labels_N = (np.array([example.label for example in self.examples]) - mean) / deviation
        return labels_N.astype(np.float32), np.ones(len(labels_N), np.float32)

    def decode(self, logits_Nx1: np.ndarray) -> list[Prediction]:
        return [{"score": score} for score in logits_Nx1[:, 0].tolist()]

    def mark(self, predictions: list[Prediction]) -> Marks:
        gold, guesses = [example.label for example in self.examples], [row["score"] for row in predictions]
        return Marks(regression_scores(gold, guesses), {})
