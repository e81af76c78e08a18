"""Optimisers and learning-rate schedules, from optax."""

import re
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from bert_jax.config.schema import TrainConfig

_EPSILON = 1e-6  # BERT's


class Hyper(NamedTuple):
    """Numbers that reach the step as arrays, so that changing them compiles nothing."""

    learning_rate: Any
    weight_decay: Any
    beta2: Any
    clip_norm: Any
    loss_scales: dict[str, Any]
    layer_decay: Any = 1.0


def learning_rates(train: TrainConfig) -> np.ndarray:
    """The rate of each update. It peaks at the last update of the warm-up, and no update has a rate of 0."""
    peak, warmup = train.learning_rate, max(1, round(train.warmup * train.steps))
    after = train.steps + 1 - warmup
    falling = min(after, max(1, round(train.decay * train.steps)))
    decay = {
        "linear": optax.linear_schedule(peak, 0, after),
        "cosine": optax.cosine_decay_schedule(peak, after),
        "wsd": optax.linear_schedule(peak, 0, falling, transition_begin=after - falling),
    }[train.schedule]
    schedule = optax.join_schedules([optax.linear_schedule(0, peak, warmup), decay], [warmup])
    return np.asarray(jax.jit(schedule)(np.arange(1, train.steps + 1)))


def make_optimizer(name: str, hyper: Hyper) -> optax.GradientTransformation:
    adam = optax.scale_by_adam(b2=hyper.beta2, eps=_EPSILON)
    # Only kernels and embedding tables have two axes; biases and norms are never decayed.
    decay = optax.add_decayed_weights(hyper.weight_decay, _matrices)
    stages = {
        "adamw": [adam, decay],
        "bert_adam": [_uncorrected_adam(hyper.beta2), decay],
        "lamb": [adam, decay, optax.masked(optax.scale_by_trust_ratio(), _matrices)],
        "muon": [optax.partition({"muon": _muon(), "adam": adam}, _muon_or_adam), decay],
    }[name]
    return optax.chain(optax.clip_by_global_norm(hyper.clip_norm), *stages, _scale_by_layer_rates(hyper))


def _scale_by_layer_rates(hyper: Hyper) -> optax.GradientTransformation:
    """Heads have the full rate. Each block down, and then the embeddings, has `layer_decay` times the one above."""

    def scale(updates: Any, _: Any) -> Any:
        blocks = sum(name.startswith("block_") for name in updates.get("encoder", ()))

        def rate(path: str) -> Any:
            block = re.search(r"encoder.block_(\d+)", path)
            is_input = path.startswith(("embeddings", "encoder.projection"))
            return hyper.learning_rate * hyper.layer_decay ** (
                blocks - int(block[1]) if block else is_input * (blocks + 1)
            )

        return jax.tree.map_with_path(
            lambda path, x: -rate(jax.tree_util.keystr(path, simple=True, separator=".")) * x, updates
        )

    return optax.stateless(scale)


def _matrices(params: Any) -> Any:
    return jax.tree.map(lambda x: x.ndim == 2, params)


def _muon_or_adam(params: Any) -> Any:
    """Muon is for the matrices inside blocks. Embeddings, heads, biases and norms keep Adam."""
    return jax.tree.map_with_path(lambda path, x: "muon" if x.ndim == 2 and "block_" in str(path) else "adam", params)


def _uncorrected_adam(beta2: Any) -> optax.GradientTransformation:
    """BERT's own Adam. Without bias correction, its early updates are several times larger."""

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        mu = optax.tree.update_moment(gradients, state.mu, 0.9, 1)
        nu = optax.tree.update_moment(gradients, state.nu, beta2, 2)
        return jax.tree.map(lambda m, v: m / (v**0.5 + _EPSILON), mu, nu), state._replace(mu=mu, nu=nu)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _muon() -> optax.GradientTransformation:
    """Orthogonalised momentum, scaled to the size of an Adam update so that one learning rate serves both."""
    axes = optax.contrib.MuonDimensionNumbers()
    return optax.chain(
        optax.contrib.scale_by_muon(weight_dimension_numbers=lambda params: jax.tree.map(lambda _: axes, params)),
        optax.stateless_with_tree_map(lambda update, _: update * 0.2 * max(update.shape) ** 0.5),
    )
