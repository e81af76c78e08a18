"""Trees, and Hewitt and Manning's scores for guesses at them. Shapes: L layers, W words of one sentence."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import rankdata

from bert_jax.probes.conllu import Sentence

RANKED_LENGTHS = range(5, 51)  # the sentences that correlations are averaged over


def gold_geometry(heads: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The edges between each two words, [W, W], and between each and the root, [W]."""
    is_above_WxW = np.zeros((len(heads), len(heads)), np.float32)  # a word counts as above itself
    for word in range(len(heads)):
        above = word
        while above >= 0:
            is_above_WxW[word, above], above = 1, heads[above]
    counts_W = is_above_WxW.sum(1)
    return counts_W[:, None] + counts_W - 2 * is_above_WxW @ is_above_WxW.T, counts_W - 1


def spanning_edges(distances_LxWxW: np.ndarray, is_punctuation: Sequence[bool]) -> np.ndarray:
    """[L, edges, 2]: each layer's minimum spanning tree over the words that are not punctuation, by Prim's method."""
    words = np.flatnonzero(np.logical_not(is_punctuation))
    distances_LxWxW, layers_L = distances_LxWxW[:, words][:, :, words], np.arange(len(distances_LxWxW))
    gaps_LxW = np.full((len(layers_L), len(words)), np.inf)
    nearest_LxW, is_outside_LxW = np.zeros(gaps_LxW.shape, int), np.ones(gaps_LxW.shape, bool)
    edges, newest_L = np.zeros((len(layers_L), max(0, len(words) - 1), 2), int), 0 * layers_L
    for turn in range(edges.shape[1]):
        is_outside_LxW[layers_L, newest_L] = False
        offers_LxW = distances_LxWxW[layers_L, newest_L]
        nearest_LxW = np.where(offers_LxW < gaps_LxW, newest_L[:, None], nearest_LxW)
        gaps_LxW = np.where(is_outside_LxW, np.minimum(gaps_LxW, offers_LxW), np.inf)
        newest_L = gaps_LxW.argmin(1)
        edges[:, turn, 0], edges[:, turn, 1] = nearest_LxW[layers_L, newest_L], newest_L
    return words[edges]


def gold_edges(sentence: Sentence) -> list[tuple[int, int]]:
    """(head, word), without punctuation."""
    _, heads, skips = sentence
    return [(head, word) for word, head in enumerate(heads) if head >= 0 and not skips[word] and not skips[head]]


def spearman(guesses: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Along the last axis. A guess that is constant has no correlation, and gets 0."""
    first, second = (rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2 for values in (guesses, gold))
    return (first * second).sum(-1) / np.sqrt((first**2).sum(-1) * (second**2).sum(-1)).clip(1e-12)


def uuas(sentences: Sequence[Sentence], distances: Iterable[np.ndarray]) -> np.ndarray:
    """[L]: the share of all the gold edges that the spanning trees have, in either direction."""
    found = []
    for sentence, distances_LxWxW in zip(sentences, distances, strict=True):
        edges = spanning_edges(distances_LxWxW, sentence.is_punctuation)
        found.append((np.array(sentence.heads)[edges] == edges[..., ::-1]).sum((1, 2)))
    return np.sum(found, 0) / max(1, sum(len(gold_edges(sentence)) for sentence in sentences))


def correlation(sentences: Sequence[Sentence], guesses: Iterable[np.ndarray]) -> np.ndarray | None:
    """[L]: Spearman's, of distances word by word or of depths; averaged for each length, and then over lengths."""
    by_length = collections.defaultdict(list)
    for sentence, guess in zip(sentences, guesses, strict=True):
        if len(sentence.words) in RANKED_LENGTHS:
            distances_WxW, depths_W = gold_geometry(sentence.heads)
            gold = distances_WxW if guess.ndim == 3 else depths_W
            by_length[len(sentence.words)].append(spearman(guess, gold).reshape(len(guess), -1).mean(1))
    return np.mean([np.mean(own, 0) for own in by_length.values()], 0) if by_length else None


def root_accuracy(sentences: Sequence[Sentence], depths: Iterable[np.ndarray]) -> np.ndarray:
    """[L]: how often the shallowest word that is not punctuation is the root."""
    guesses = (
        np.where(sentence.is_punctuation, np.inf, depths_LxW).argmin(1) == sentence.heads.index(-1)
        for sentence, depths_LxW in zip(sentences, depths, strict=True)
    )
    return np.mean(list(guesses), 0)


def chain(sentence: Sentence) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's distances and depths, as one layer: each word hangs from the one before it."""
    places_W = np.arange(len(sentence.words), dtype=np.float32)
    return abs(places_W[:, None] - places_W)[None], places_W[None]
