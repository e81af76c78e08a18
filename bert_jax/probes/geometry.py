"""Hewitt and Manning's two linear maps, for every layer at once, as a job for the loop.

Shapes: B rows, T words in a row, W words in all, L layers, D width, R rank.
"""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from etils import epath

from bert_jax.batches.batcher import Batch
from bert_jax.batches.packing import Inputs, Packing, offsets, ranges
from bert_jax.config.schema import TrainConfig
from bert_jax.probes.conllu import Sentence
from bert_jax.probes.trees import gold_geometry
from bert_jax.training.devices import own_part
from bert_jax.training.loop import Job, train

SENTENCES_IN_BATCH = 20
FEWEST_STEPS = 300  # a small treebank gets more epochs
RATE_AT_WIDTH_768 = 1e-3


def squared_distances(points_LxTxR: Any) -> Any:
    """Between each two points, for NumPy's arrays or JAX's, with any leading axes."""
    norms_LxT = (points_LxTxR**2).sum(-1)
    return norms_LxT[..., None] + norms_LxT[..., None, :] - 2 * points_LxTxR @ points_LxTxR.swapaxes(-1, -2)


class Maps(nn.Module):
    """Layers begin alike and their losses are summed, so that each learns as it would alone."""

    rank: int

    @nn.compact
    def __call__(self, batch: Any) -> dict[str, dict[str, jax.Array]]:
        vectors_LxBxTxD = jnp.moveaxis(batch["vectors"], 2, 0).astype(jnp.float32)
        layers, _, _, width = vectors_LxBxTxD.shape

        def draw(key: jax.Array) -> jax.Array:  # squared distances begin near those in a tree
            return jnp.tile(jax.random.normal(key, (width, self.rank)) / (width * self.rank) ** 0.5, (layers, 1, 1))

        def points(name: str) -> jax.Array:
            return jnp.einsum("lbtd,ldr->lbtr", vectors_LxBxTxD, self.param(name, draw))

        return {
            "distance": {"loss": abs(squared_distances(points("distance")) - batch["distances"]).sum(0)},
            "depth": {"loss": abs((points("depth") ** 2).sum(-1) - batch["depths"]).sum(0)},
        }


def fit_maps(
    sentences: Sequence[Sentence], vectors_WxLxD: np.ndarray, rank: int, epochs: int, seed: int, folder: epath.Path
) -> dict[str, np.ndarray]:
    """The "distance" and "depth" maps, [L, D, R] each. `vectors` begins with the words of these sentences."""
    sizes_N = np.array([len(sentence.words) for sentence in sentences])
    golds = [gold_geometry(sentence.heads) for sentence in sentences]
    distances = np.concatenate([own.ravel().astype(np.int16) for own, _ in golds])
    depths_W, sizes_W = np.concatenate([own for _, own in golds]), sizes_N.repeat(sizes_N)
    row_starts_W, nothing = offsets(sizes_W), np.zeros(len(sizes_W), np.int32)
    inputs = Inputs(nothing, nothing, sizes_N, ranges(0, sizes_N), sizes_N)
    packing = Packing(inputs, SENTENCES_IN_BATCH, jax.device_count())
    shuffle = functools.lru_cache(4)(packing.shuffle)

    def batch(step: int) -> Batch:
        epoch, turn = divmod(step, len(packing))
        batches_S, sentences_N = shuffle(seed, epoch)
        rows, words_BxT = packing.batch(batches_S[turn], sentences_N)
        shares_BxT = ((words_BxT >= 0) / sizes_W[words_BxT]).astype(np.float32)  # each sentence counts once
        is_pair_BxTxT = rows["texts"][:, :, None] == rows["texts"][:, None, :]
        whole = {
            "vectors": vectors_WxLxD[words_BxT],
            "distances": distances.take(row_starts_W[words_BxT, None] + rows["positions"][:, None], mode="clip"),
            "depths": depths_W[words_BxT],
            "distance_weights": is_pair_BxTxT * shares_BxT[..., None] ** 2,
            "depth_weights": shares_BxT,
        }
        return own_part(whole)

    def count(batch: Batch) -> dict[str, float]:
        return {"tokens": int(np.count_nonzero(batch["depth_weights"]))}

    steps, width = max(FEWEST_STEPS, epochs * len(packing)), vectors_WxLxD.shape[-1]
    settings = TrainConfig(
        steps=steps,
        learning_rate=RATE_AT_WIDTH_768 * (768 / width) ** 0.5,
        weight_decay=0.0,
        clip_norm=0.0,  # which would tie the layers together
        log_every=100,
        checkpoint_every=steps,
    )
    scales = {"distance": 1.0, "depth": 1.0}
    job = Job(Maps(min(rank, width)), scales, batch, count, lambda _: {}, steps, saves_last_step=False)
    return jax.device_get(train(job, settings, seed, folder, "structural probe")[0])
