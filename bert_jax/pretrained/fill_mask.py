"""The `fill-mask` command. Shapes: M masks in all the texts, C tokens shown for each."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_jax.errors import UserError
from bert_jax.files import PathLike, to_path
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model, as_list
from bert_jax.text.sizes import check_file_size
from bert_jax.text.streams import read_lines
from bert_jax.text.tokens import MARKER, tokenize
from bert_jax.text.vocabulary import Vocabulary


def fill_mask(
    model: PathLike | Model,
    texts: str | Sequence[str] = (),
    top_k: int = 5,
    candidates: Sequence[str] = (),
    data: PathLike | None = None,
    encoding: str = "utf-8",
    cache_dir: PathLike | None = None,
) -> dict[str, Any]:
    """`masks` has the likeliest tokens for each [MASK] in turn, and `texts` has the same, text by text.

    `candidates` ranks those words instead, all of them. Their probabilities are still out of the whole vocabulary.
    `data` is a file with more texts, one on each line.
    """
    texts, candidates = as_list(texts), list(dict.fromkeys(as_list(candidates)))
    if data:
        check_file_size(to_path(data))
        texts += filter(None, map(str.strip, read_lines(to_path(data), encoding)))
    if top_k < 1:
        raise UserError(f"--top_k must be 1 or more, not {top_k}.")
    if not texts:
        raise UserError(
            f"There is no text to fill. Give one with {MARKER} in it, or a --data file with one on each line."
        )
    model = load_model(model, cache_dir=cache_dir)
    if model.why_no_tokens or model.causal:
        raise UserError(model.why_no_tokens or f"{model.name} cannot fill a mask: it was trained left to right.")
    own_marker = model.vocabulary.tokens[model.vocabulary.mask]
    marked = [re.sub(rf"(?i:\[mask\])|{re.escape(own_marker)}", MARKER, text) for text in texts]
    if bare := [number for number, text in enumerate(marked) if MARKER not in text]:
        raise UserError(
            f"Text {bare[0] + 1} ({texts[bare[0]][:40]!r}) has no {MARKER}. Put one where a word is wanted."
        )

    tokens, inputs = model.encode(marked, masks=True)
    is_mask = tokens.ids == model.vocabulary.mask
    inputs = inputs._replace(reads=inputs.reads[is_mask], read_counts_N=np.add.reduceat(is_mask, tokens.starts[:-1]))
    if candidates:
        before_M = [text[: found.start()][-1:] for text in marked for found in re.finditer(re.escape(MARKER), text)]
        ids = {before: _candidate_ids(model.vocabulary, candidates, before) for before in set(before_M)}
        ids_MxC = np.array([ids[before] for before in before_M], np.int32)
        scores_MxC = model.read(inputs, "log_probabilities", choices=ids_MxC)
    else:
        is_token_V = np.arange(model.vocab_size) < model.vocabulary.size
        scores_MxC, ids_MxC = model.read(inputs, "best_tokens", min(top_k, model.vocabulary.size), allowed=is_token_V)

    words = {index: model.vocabulary.decode([index]).strip() for index in np.unique(ids_MxC).tolist()}
    masks = [
        [{"token": words[ids[at]], "id": int(ids[at]), "probability": float(np.exp(scores[at]))} for at in order]
        for ids, scores, order in zip(ids_MxC, scores_MxC, np.argsort(-scores_MxC, kind="stable"), strict=True)
    ]
    spans = zip(texts, inputs.read_counts_N, inputs.read_counts_N.cumsum(), strict=True)
    return {"masks": masks, "texts": [{"text": text, "masks": masks[end - count : end]} for text, count, end in spans]}


def _candidate_ids(vocabulary: Vocabulary, words: list[str], before: str) -> list[int]:
    """Many tokenizers have one token for a word after a space, and another for it elsewhere."""
    tokens = tokenize(vocabulary, [" " * before.isspace() + word for word in words])
    ids = []
    for word, pieces in zip(words, np.split(tokens.ids, tokens.starts[1:-1]), strict=True):
        is_whole = len(pieces) == 1 and pieces[0] != vocabulary.unk
        if (before.strip() or not is_whole) and word in vocabulary.tokens:
            ids.append(vocabulary.tokens.index(word))
        elif is_whole:
            ids.append(int(pieces[0]))
        else:
            spelling = " ".join(vocabulary.tokens[piece] for piece in pieces)
            raise UserError(f"--candidates: {word!r} is not one token here ({spelling}), so one mask cannot hold it.")
    return ids
