"""Examples as a model takes them. Each kind of task has a sheet of its own. Shapes: N texts, W windows."""

import abc
from typing import Any, NamedTuple

import numpy as np

from bert_jax.batches.packing import Inputs, Slices, ranges
from bert_jax.objectives.task import Head
from bert_jax.pretrained.model import Model
from bert_jax.text.tokens import Tokens

Prediction = dict[str, Any]


class Marks(NamedTuple):
    metrics: dict[str, float]
    classes: dict[str, dict]  # the scores of each class or type of entity


class Sheet(abc.ABC):
    inputs: Inputs
    cut_short = 0  # examples that lost tokens to the length limit

    def __init__(self, examples: list[Any], model: Model, length: int) -> None:
        assert model.head
        self.examples, self.head, self.length = examples, model.head, length
        self.vocabulary, self.causal = model.vocabulary, model.causal
        self.inputs = self.encode()

    @abc.abstractmethod
    def encode(self) -> Inputs: ...

    @abc.abstractmethod
    def labels(self) -> tuple[np.ndarray, np.ndarray]:
        """For each read, what `task_loss` compares it with, and its weight."""

    @abc.abstractmethod
    def decode(self, logits: np.ndarray) -> list[Prediction]:
        """From the logits of every read, a prediction for each example."""

    @abc.abstractmethod
    def mark(self, predictions: list[Prediction]) -> Marks: ...

    def fitted_head(self) -> Head:
        """The head, with whatever these training examples say about it."""
        return self.head


class Windows(NamedTuple):
    """Overlapping parts of texts that may be too long for one row."""

    texts_W: np.ndarray
    slices: Slices
    owned_begins_W: np.ndarray  # each token of a text is owned by the one window where it is most central
    owned_ends_W: np.ndarray


def windows(tokens: Tokens, texts_N: np.ndarray, rooms_N: np.ndarray, longest_step: int) -> Windows:
    """At least one for each of the texts. Neighbours overlap by half or more."""
    begins_N, ends_N = tokens.starts[texts_N], tokens.starts[texts_N + 1]
    steps_N = np.clip(rooms_N // 2, 1, longest_step)
    excess_N = np.maximum(0, ends_N - begins_N - rooms_N)  # the tokens that the first window cannot hold
    counts_N = 1 + (excess_N + steps_N - 1) // steps_N
    texts_W, numbers_W = np.repeat(np.arange(len(texts_N)), counts_N), ranges(0, counts_N)
    begins_W = begins_N[texts_W] + numbers_W * steps_N[texts_W]
    ends_W = np.minimum(begins_W + rooms_N[texts_W], ends_N[texts_W])
    middles_W = begins_W + (rooms_N - steps_N)[texts_W] // 2
    owned_begins_W = np.where(numbers_W == 0, begins_W, middles_W)
    owned_ends_W = np.where(numbers_W == counts_N[texts_W] - 1, ends_W, middles_W + steps_N[texts_W])
    return Windows(texts_W, Slices(tokens.ids, begins_W, ends_W), owned_begins_W, owned_ends_W)


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)
