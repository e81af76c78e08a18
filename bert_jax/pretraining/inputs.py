"""A run's input, before any model exists: the `prepare` and `preview` commands, and the checks that need the text."""

import os
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from bert_jax.batches.batcher import Batcher, originals, target_weights
from bert_jax.config.resolve import resolve, with_steps
from bert_jax.config.schema import Config, DataConfig
from bert_jax.errors import UserError
from bert_jax.files import PathLike, cache_path, is_local
from bert_jax.text.prepare import prepare_store
from bert_jax.text.store import Store

_SAMPLE_TOKENS = 500_000  # enough to measure a rate to a twentieth of a point
_MOST_PREVIEW_ROWS = 100_000
_MANY_EPOCHS = 100  # BERT took 40
_FEW_EXAM_TOKENS = 3000  # under 500 targets, whose mean loss is uncertain by more than 0.1


def prepare(
    config: ConfigDict, cache_dir: PathLike | None = None, shard: tuple[int, int] | None = None
) -> dict[str, Any]:
    """Builds the tokenizer and the token store, or finds them in the cache, and describes them.

    With `shard=(i, n)`, does only part i of the work, and counts the source's `shares`, those `built` by this call and
    those still `missing`. Whatever next needs the store builds the missing ones and joins them all.
    """
    data = resolve(config).data
    if shard is not None:
        return prepare_store(data, cache_dir, shard)
    return (prepare_together if os.environ.get("BERT_JAX_HOSTS") else prepare_store)(data, cache_dir).summary()


def prepare_together(data: DataConfig, cache_dir: PathLike | None) -> Store:
    """Hosts whose cache is a bucket share the work. Any other cache may be each host's own."""
    import jax  # only here, so that a lone `prepare` or `preview` never waits for it

    from bert_jax.training.hosts import join_hosts, once

    def join_shares() -> None:
        prepare_store(data, cache_dir)

    join_hosts()
    if jax.process_count() > 1 and not is_local(cache_path(cache_dir)):
        prepare_store(data, cache_dir, (jax.process_index(), jax.process_count()))
        once(join_shares)
    return prepare_store(data, cache_dir)


def training_batcher(config: Config, store: Store) -> Batcher:
    """Refuses text that cannot give the format. The batcher's config has its epochs turned into steps."""
    batcher = Batcher(store, store.train, config)
    if not batcher.format.rows:
        needed = "one document" if config.data.format == "swapped_pairs" else "two documents"
        raise UserError(
            f"data.format={config.data.format} needs at least {needed} of two or more sentences, and "
            f"{config.data.source} has fewer. Separate documents with blank lines, or train on running text with "
            "--config.objective.sentence=none."
        )
    if config.mask.unit != "token" and store.lacks_words:
        raise UserError(
            f"mask.unit={config.mask.unit} needs words, and this tokenizer does not find those of Japanese text. "
            "Learn one that does with data.language=ja, or use mask.unit=token."
        )
    if config.train.epochs:
        batcher.config = with_steps(config, batcher.format.rows / config.train.batch_size)
    return batcher


def notices(batcher: Batcher) -> list[str]:
    """What a user should know about the text before trusting a run on it."""
    store, train, skipped = batcher.store, batcher.config.train, batcher.format.skipped_tokens
    held_out = len(store.report.tokens)
    epochs = train.steps * train.batch_size / batcher.format.rows
    messages = {
        "The corpus is synthetic.": store.synthetic,
        f"The run ends at train.steps={train.steps}, short of train.epochs={train.epochs:g}.": (
            train.steps * train.batch_size < train.epochs * batcher.format.rows
        ),
        f"train.steps={train.steps} goes over the text {epochs:,.0f} times, enough to learn it by heart. Add text, or "
        "set train.epochs.": epochs > _MANY_EPOCHS and not train.epochs,
        f"The tokenizer does not know {store.unknown_rate:.1%} of the text's tokens.": store.unknown_rate > 0.01,
        "This run has no exam: the corpus is too small to spare documents, or data.held_out is 0.": not store.has_exam,
        f"The exam has only {held_out:,} held-out tokens to draw on, so its scores will be rough. Add documents, or "
        "raise data.held_out.": store.has_exam and held_out < _FEW_EXAM_TOKENS,
        f"Pairs skip documents of one sentence: {skipped:,} tokens, {skipped / len(store.train.tokens):.1%} of the "
        "text. objective.sentence=none uses all of it.": skipped > 0.01 * len(store.train.tokens),
    }
    return [message for message, applies in messages.items() if applies]


def preview(config: ConfigDict, rows: int = 5, cache_dir: PathLike | None = None) -> dict[str, Any]:
    """The first rows of training as the model sees them, without padding, and rates measured on many more."""
    if not 0 <= rows <= _MOST_PREVIEW_ROWS:
        raise UserError(f"--rows must be between 0 and {_MOST_PREVIEW_ROWS:,}, not {rows}.")
    resolved = resolve(config)
    store = prepare_store(resolved.data, cache_dir)
    batcher = training_batcher(resolved, store)
    batch = batcher.batch_at(np.arange(max(rows, 1)), resolved.mask.rate)
    tokens, original_BxT, is_used_BxK = store.vocabulary.tokens, originals(batch), target_weights(batch) > 0
    shown = [
        {
            "original": [tokens[token] for token in original_BxT[row, :length]],
            "input": [tokens[token] for token in batch["ids"][row, :length]],
            "targets": batch["targets"][row][is_used_BxK[row]].tolist(),
            "segments": batch["segments"][row, :length].tolist(),
            "positions": batch["positions"][row, :length].tolist(),
            "sentence_label": int(batch["sentence_labels"][row]) if "sentence_labels" in batch else None,
        }
        for row, length in enumerate(np.count_nonzero(batch["texts"][:rows], axis=1))
    ]
    return {
        "rows": shown,
        "format": resolved.data.format,
        "mask_token": tokens[store.vocabulary.mask],
        "rates": realised_rates(batcher),
        "skipped_tokens": batcher.format.skipped_tokens,
        "notes": notices(batcher),
    }


def realised_rates(batcher: Batcher) -> dict[str, float]:
    """Read off the first rows, at the mean mask rate. A random token that hits the original counts as unchanged."""
    mask = batcher.config.mask
    mean_rate = (mask.rate + (mask.final_rate or mask.rate)) / 2
    batch = batcher.batch_at(np.arange(_SAMPLE_TOKENS // batcher.config.data.length), mean_rate)
    is_used_BxK = target_weights(batch) > 0
    shown = np.take_along_axis(batch["ids"], batch["targets"], 1)[is_used_BxK]
    is_masked, is_kept = shown == batcher.vocabulary.mask, shown == batch["labels"][is_used_BxK]
    targets = max(len(shown), 1)
    rates = {
        "targets": len(shown) / max(batcher.is_ordinary[originals(batch)].sum(), 1),
        "masked": is_masked.sum() / targets,
        "random": (~is_masked & ~is_kept).sum() / targets,
        "unchanged": is_kept.sum() / targets,
        "padding": (batch["texts"] == 0).mean(),
    }
    if "sentence_labels" in batch:
        rates["broken_pairs"] = batch["sentence_labels"].mean()
    return {name: float(rate) for name, rate in rates.items()}
