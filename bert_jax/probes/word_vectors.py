"""A vector for each word of a treebank. Shapes: N sentences, W words in all, n tokens, L layers, D width."""

from collections.abc import Sequence

import jax
import numpy as np

from bert_jax.batches.packing import Inputs, Slices, frame, offsets, ranges
from bert_jax.pretrained.inference import read_in_batches, room_for_vectors
from bert_jax.pretrained.model import Model
from bert_jax.probes.conllu import Sentence
from bert_jax.text.tokens import tokenize
from bert_jax.text.vocabulary import Vocabulary
from bert_jax.training.devices import shardings


def frame_words(vocabulary: Vocabulary, sentences: Sequence[Sentence]) -> tuple[Inputs, np.ndarray]:
    """Words joined by spaces, to be read word by word; and how many reads each word has."""
    texts = [" ".join(sentence.words) for sentence in sentences]
    tokens = tokenize(vocabulary, texts)
    counts_N = np.array([len(sentence.words) for sentence in sentences])
    # Characters are counted as if a space followed every text. A token belongs to the word in which it starts.
    text_starts_N = offsets(np.array([len(text) + 1 for text in texts]))
    word_ends_W = np.cumsum([len(word) + 1 for sentence in sentences for word in sentence.words])
    owners_n = word_ends_W.searchsorted(text_starts_N.repeat(np.diff(tokens.starts)) + tokens.spans[:, 0], "right")
    pieces_W = np.bincount(owners_n, minlength=len(word_ends_W))
    firsts_W = 1 + offsets(pieces_W) - tokens.starts[:-1].repeat(counts_N)
    pieces_W = pieces_W.clip(1)  # a word with no token, such as U+200B, is read at the token after it
    inputs = frame(vocabulary, Slices(tokens.ids, tokens.starts[:-1], tokens.starts[1:]))
    read_counts_N = np.add.reduceat(pieces_W, offsets(counts_N))
    return inputs._replace(reads=ranges(firsts_W, pieces_W), read_counts_N=read_counts_N), pieces_W


def word_vectors(model: Model, sentences: Sequence[Sentence], layers: tuple[int, ...]) -> np.ndarray:
    """[W, L, D], in a nameless file: the mean of each word's pieces.

    Each layer is divided by one number, which a linear probe can undo. So all layers of all arms suit one learning
    rate, and float16.
    """
    inputs, pieces_W = frame_words(model.vocabulary, sentences)
    vectors_WxLxD = room_for_vectors((len(pieces_W), len(layers), model.config.width))
    words_n, scales_Lx1 = np.arange(len(pieces_W)).repeat(pieces_W), None
    params = jax.device_put(model.params, shardings()[0])
    for reads, vectors_nxLxD in read_in_batches(model.reader, params, inputs, "vectors", layers):
        firsts = np.flatnonzero(np.diff(words_n[reads], prepend=-1))
        words = words_n[reads[firsts]]
        means = np.add.reduceat(vectors_nxLxD.astype(np.float32, copy=False), firsts) / pieces_W[words, None, None]
        if scales_Lx1 is None:  # a batch has sentences of every length, so the first is a fair sample
            scales_Lx1 = np.sqrt(np.square(means).mean((0, 2)))[:, None].clip(1e-12)
        vectors_WxLxD[words] = means / scales_Lx1
    return vectors_WxLxD
