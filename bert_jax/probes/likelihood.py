"""How likely a model finds whole sentences. Shapes: N sentences, n tokens, M masked copies, C choices."""

import itertools
from collections.abc import Sequence

import numpy as np

from bert_jax.batches.packing import Slices, frame, offsets, ranges
from bert_jax.errors import UserError
from bert_jax.files import PathLike
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model, as_list
from bert_jax.probes.blanks import with_blanks
from bert_jax.text.tokens import Tokens, tokenize

LONGEST_MASKED = 1024  # tokens in a sentence, whose masked copies hold the square of that
TOKENS_AT_ONCE = 4_000_000  # bounds the memory. It is high because each chunk has a shape of its own to compile
CHOICES = 4  # tokens that one masked copy is asked about


def log_likelihoods(model: PathLike | Model, sentences: str | Sequence[str]) -> np.ndarray:
    """In nats, summed over each sentence's tokens: each masked in turn, or given those before it if left to right."""
    model, sentences = load_model(model), as_list(sentences)
    if objection := model.why_no_tokens:
        raise UserError(objection)
    tokens = tokenize(model.vocabulary, sentences)
    if len(too_long := np.flatnonzero(np.diff(tokens.starts) > most_tokens(model))):
        raise UserError(
            f"Sentence {too_long[0] + 1} ({sentences[too_long[0]][:30]!r}...) is over the limit of "
            f"{most_tokens(model):,} tokens. Split it."
        )
    return score_tokens(model, tokens, np.arange(len(sentences)))


def most_tokens(model: Model) -> int:
    return min(model.longest_text - 2, model.longest_text if model.causal else LONGEST_MASKED)


def score_tokens(model: Model, tokens: Tokens, wanted_N: np.ndarray) -> np.ndarray:
    """The log-likelihoods of the texts with these numbers. Texts with the same tokens get the very same score."""
    begins_N, ends_N = tokens.starts[wanted_N], tokens.starts[wanted_N + 1]
    spellings = [tokens.ids[begin:end].tobytes() for begin, end in zip(begins_N, ends_N, strict=True)]
    distinct = list(filter(None, dict.fromkeys(spellings)))
    sizes = np.array(list(map(len, distinct)), np.int64) // tokens.ids.itemsize
    chunks = (sizes * (1 if model.causal else sizes + 2)).cumsum() // TOKENS_AT_ONCE
    scores = {b"": 0.0}
    for begin, end in itertools.pairwise([*np.unique(chunks, return_index=True)[1], len(chunks)]):
        some, some_sizes = distinct[begin:end], sizes[begin:end]
        ids_n = np.frombuffer(b"".join(some), tokens.ids.dtype)
        texts = Slices(ids_n, offsets(some_sizes), some_sizes.cumsum())
        scores_n = (_next_tokens if model.causal else _masked_tokens)(model, texts)
        scores.update(zip(some, np.add.reduceat(scores_n.astype(np.float64), texts.begins_N), strict=True))
    return np.array([scores[spelling] for spelling in spellings])


def _next_tokens(model: Model, texts: Slices) -> np.ndarray:
    """Each token is predicted at the one before it, and the first at [CLS]."""
    sizes_N = texts.ends_N - texts.begins_N
    inputs = frame(model.vocabulary, texts)._replace(reads=ranges(0, sizes_N), read_counts_N=sizes_N)
    return model.read(inputs, "log_probabilities", choices=texts.ids[:, None])[:, 0]


def _masked_tokens(model: Model, texts: Slices) -> np.ndarray:
    slots_n = _share_copies(texts)
    copies_n, choices_n = np.divmod(slots_n, CHOICES)
    masked_M = np.flatnonzero(choices_n == 0)  # the token that each copy was made for
    choices_MxC = np.zeros((len(masked_M), CHOICES), np.int32)
    choices_MxC.flat[slots_n] = texts.ids
    owners_M = texts.ends_N.searchsorted(masked_M, "right")
    copies = Slices(texts.ids, texts.begins_N[owners_M], texts.ends_N[owners_M])
    inputs = with_blanks(model.vocabulary, copies, masked_M)
    return model.read(inputs, "log_probabilities", choices=choices_MxC)[copies_n, choices_n]


def _share_copies(texts: Slices) -> np.ndarray:
    """For each token, copy * CHOICES + choice. Sentences that differ in one token share the copy that masks it."""
    spelled, width = texts.ids.tobytes(), texts.ids.itemsize
    last_slots: dict[tuple[bytes, bytes], int] = {}
    slots, copies = [], itertools.count()
    for begin, end in zip((width * texts.begins_N).tolist(), (width * texts.ends_N).tolist(), strict=True):
        for at in range(begin, end, width):
            context = spelled[begin:at], spelled[at + width : end]
            slot = last_slots.get(context, -1) + 1
            if slot % CHOICES == 0:  # the context has no copy yet, or its copy is full
                slot = CHOICES * next(copies)
            last_slots[context] = slot
            slots.append(slot)
    return np.array(slots)
