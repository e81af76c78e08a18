"""Texts with one token masked. Shapes: N texts."""

import numpy as np

from bert_jax.batches.packing import Inputs, Slices, frame, offsets
from bert_jax.text.vocabulary import Vocabulary


def with_blanks(vocabulary: Vocabulary, texts: Slices, places_N: np.ndarray) -> Inputs:
    """Each text is masked at one place, which is counted in `texts.ids`, and is read only there."""
    inputs = frame(vocabulary, texts)
    reads_N = 1 + places_N - texts.begins_N  # [CLS] comes first
    inputs.ids[offsets(inputs.sizes_N) + reads_N] = vocabulary.mask
    return inputs._replace(reads=reads_N)
