"""Finds the document that holds a row, in bounded memory however many there are. Shapes: B points, S documents."""

from collections.abc import Callable

import numpy as np

from bert_jax.text.store import Split

MOST_MARKS = 1 << 20
DOCUMENTS_AT_ONCE = 1 << 16

Documents = slice | np.ndarray


class Ranges:
    """A range of numbers for each document, laid end to end. `sizes` gives the lengths of some of them.

    The start of every `stride`th range is marked, and those between are worked out when they are needed.
    """

    def __init__(self, split: Split, sizes: Callable[[Documents], np.ndarray]) -> None:
        self.sizes, self.count = sizes, len(split.documents) - 1
        self.stride = max(1, -(-self.count // MOST_MARKS))
        self.marks = np.zeros(1 + -(-self.count // self.stride), np.int64)
        step = self.stride * max(1, DOCUMENTS_AT_ONCE // self.stride)
        for start in range(0, self.count, step):
            some = sizes(slice(start, start + step))
            sums = np.add.reduceat(some, np.arange(0, len(some), self.stride))
            self.marks[1 + start // self.stride :][: len(sums)] = sums
        self.total = int(self.marks.cumsum(out=self.marks)[-1])

    def locate(self, points_B: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The document whose range holds each point, the point's place in it, and the range's size."""
        marks_B = self.marks.searchsorted(points_B, side="right") - 1
        documents_BxS = np.minimum(marks_B[:, None] * self.stride + np.arange(self.stride), self.count - 1)
        sizes_BxS = self.sizes(documents_BxS)
        left_BxS = (points_B - self.marks[marks_B])[:, None] - sizes_BxS.cumsum(1)
        found = np.arange(len(points_B)), (left_BxS < 0).argmax(1)
        return documents_BxS[found], left_BxS[found] + sizes_BxS[found], sizes_BxS[found]
