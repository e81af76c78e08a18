"""`qa`: an answer cut from its context. Shapes: N questions, W windows, n tokens of all the contexts."""

import dataclasses

import numpy as np

from bert_jax.batches.packing import Inputs, Slices, frame, offsets, ranges
from bert_jax.objectives.task import Head
from bert_jax.tasks.metrics import answer_f1, answer_scores
from bert_jax.tasks.sheet import Marks, Prediction, Sheet, windows
from bert_jax.text.tokens import tokenize

_LONGEST_QUESTION, _LONGEST_STEP, _CANDIDATES = 64, 128, 20  # BERT's
_NO_ANSWER = {"answer": "", "start": None, "end": None}


def withheld_below(threshold: float, predictions: list[Prediction]) -> list[Prediction]:
    """Gives no answer where the margin is under the threshold."""
    return [row if row["margin"] is None or row["margin"] >= threshold else row | _NO_ANSWER for row in predictions]


class Answers(Sheet):
    """A window is read at its context's tokens, after one read that stands for "not here"."""

    def encode(self) -> Inputs:
        numbers: dict[str, int] = {}
        self.contexts_N = np.array([numbers.setdefault(question.context, len(numbers)) for question in self.examples])
        self.tokens = tokenize(self.vocabulary, list(numbers))
        asked = tokenize(self.vocabulary, [question.question for question in self.examples])
        room = self.length - 2 - self.vocabulary.pair_separators
        sizes_N = np.minimum(np.diff(asked.starts), min(_LONGEST_QUESTION, room // 2))
        self.cut_short = int((sizes_N < np.diff(asked.starts)).sum())
        self.windows = parts = windows(self.tokens, self.contexts_N, room - sizes_N, _LONGEST_STEP)
        begins_W = asked.starts[parts.texts_W]
        inputs = frame(self.vocabulary, Slices(asked.ids, begins_W, begins_W + sizes_N[parts.texts_W]), parts.slices)
        counts_W = 1 + parts.slices.ends_N - parts.slices.begins_N
        self.nulls_W, reads = offsets(counts_W), ranges(inputs.sizes_N - 1 - counts_W, counts_W)
        reads[self.nulls_W] = inputs.sizes_N - 1 if self.causal else 0
        return inputs._replace(reads=reads, read_counts_N=counts_W)

    def _answer_tokens(self) -> np.ndarray:
        """[N, 2]: the first and last token of each question's first answer, or -1."""
        edges_Nx2 = np.full((len(self.examples), 2), -1)
        for number, (question, context) in enumerate(zip(self.examples, self.contexts_N, strict=True)):
            begin, end = self.tokens.starts[context : context + 2]
            for start, text in question.answers[:1]:
                spans = self.tokens.spans[begin:end]
                if len(inside := np.flatnonzero((spans[:, 1] > start) & (spans[:, 0] < start + len(text)))):
                    edges_Nx2[number] = begin + inside[[0, -1]]
        return edges_Nx2

    def fitted_head(self) -> Head:
        longest = 1 + np.quantile(np.diff(self._answer_tokens()), 0.99)
        return dataclasses.replace(self.head, longest_answer=max(self.head.longest_answer, int(longest)))

    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """A window that lacks any part of the answer is taught "not here"."""
        edges_Wx2, (_, begins_W, ends_W) = self._answer_tokens()[self.windows.texts_W], self.windows.slices
        is_here_Wx1 = ((edges_Wx2[:, 0] >= begins_W) & (edges_Wx2[:, 1] < ends_W))[:, None]
        labels = np.zeros((len(self.inputs.reads), 2), np.float32)
        labels[self.nulls_W[:, None] + is_here_Wx1 * (1 + edges_Wx2 - begins_W[:, None]), [0, 1]] = 1
        return labels, labels.sum(1) / 2

    def decode(self, logits: np.ndarray) -> list[Prediction]:
        """`margin` is the best span's summed logits, less the lowest such sum for "not here" among the windows."""
        best = [(-np.inf, 0, 0)] * len(self.examples)
        nulls_N = np.full(len(self.examples), np.inf)
        np.minimum.at(nulls_N, self.windows.texts_W, logits[self.nulls_W].sum(1))
        parts = self.windows
        for number, null, begin, end, owned_begin, owned_end in zip(
            parts.texts_W, self.nulls_W, *parts.slices[1:], parts.owned_begins_W, parts.owned_ends_W, strict=True
        ):
            if begin == end:
                continue
            start_scores, end_scores = logits[null + 1 : null + 1 + end - begin].T
            owned = np.arange(owned_begin - begin, owned_end - begin)  # an answer must start in these
            starts = owned[np.argsort(-start_scores[owned])[:_CANDIDATES]]
            ends = np.minimum(starts[:, None] + np.arange(self.head.longest_answer), end - begin - 1)
            sums = start_scores[starts, None] + end_scores[ends]
            at = np.unravel_index(sums.argmax(), sums.shape)
            span = self.tokens.spans[begin + starts[at[0]], 0], self.tokens.spans[begin + ends[at], 1]
            best[number] = max(best[number], (float(sums[at]), int(span[0]), int(span[1])))

        predictions: list[Prediction] = []
        for question, (score, start, end), null in zip(self.examples, best, nulls_N.tolist(), strict=True):
            found = {"answer": question.context[start:end], "start": start, "end": end, "margin": score - null}
            predictions.append(found if end > start else _NO_ANSWER | {"margin": None})
        return predictions

    def best_threshold(self, predictions: list[Prediction]) -> float:
        """The one that gives these questions the highest F1. The predictions were made with none."""
        gains = [
            (row["margin"], answer_f1(question, row["answer"]) - answer_f1(question, ""))
            for question, row in zip(self.examples, predictions, strict=True)
            if row["margin"] is not None
        ]
        margins, gain = np.array(sorted(gains, reverse=True) or [(0, 0)]).T
        edges = np.concatenate([[margins[0] + 1], (margins[:-1] + margins[1:]) / 2, [margins[-1] - 1]])
        return float(edges[np.append(0, gain.cumsum()).argmax()])

    def mark(self, predictions: list[Prediction]) -> Marks:
        return Marks(answer_scores(self.examples, [row["answer"] for row in predictions]), {})
