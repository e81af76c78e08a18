"""The compiled programs: initialise, update and score.

A network maps a batch to {term: {"loss": ..., "accuracy": ...}}, unweighted. The batch holds `{term}_weights`.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from bert_jax.config.schema import flatten, nest
from bert_jax.training.devices import laid_out, shardings
from bert_jax.training.optimizers import Hyper, make_optimizer

Batch = dict[str, Any]
State = dict[str, Any]  # "params" and "optimizer"
Totals = dict[str, dict[str, Any]]  # term -> weighted sums of its scores, and "weight", their divisor


def totals(scored: Any, batch: Batch) -> Totals:
    """Of a network's output. A "guess" is an answer, not a score."""
    return {
        term: {
            name: (score * batch[f"{term}_weights"]).sum()
            for name, score in {**scores, "weight": 1}.items()
            if name != "guess"
        }
        for term, scores in scored.items()
    }


def means(summed: list[Totals]) -> dict[str, float]:
    """Scores over several batches, named like "mlm_loss". A term with nothing to score is absent."""
    whole = jax.tree.map(lambda *parts: sum(map(float, parts)), *summed)
    return {
        f"{term}_{name}": total / sums["weight"]
        for term, sums in whole.items()
        for name, total in sums.items()
        if name != "weight" and sums["weight"]
    }


def gradients(
    network: nn.Module, params: Any, batch: Batch, loss_scales: dict[str, Any], micro_batches: int = 1
) -> tuple[Any, Totals]:
    """Of the sum of each term's mean loss. Its divisor is the whole batch's, so parts add up to the true mean."""
    divisors = {term: jnp.maximum(batch[f"{term}_weights"].sum(), 1e-9) for term in loss_scales}

    def loss(params: Any, part: Batch) -> tuple[Any, Totals]:
        sums = totals(network.apply({"params": params}, part), part)
        return sum(scale * sums[term]["loss"] / divisors[term] for term, scale in loss_scales.items()), sums

    differentiate = jax.grad(loss, has_aux=True)
    if micro_batches == 1:
        return differentiate(params, batch)
    # A part takes every n-th row, so that each device keeps its own rows.
    parts = jax.tree.map(lambda x: x.reshape(-1, micro_batches, *x.shape[1:]).swapaxes(0, 1), batch)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(differentiate, params, jax.tree.map(lambda x: x[0], parts)))
    return jax.lax.scan(lambda sums, part: (optax.tree.add(sums, differentiate(params, part)), None), zeros, parts)[0]


@functools.cache
def initializer(network: nn.Module, optimizer: str, is_sharded: bool) -> jax.stages.Wrapped:
    """(seed, batch, hyper, start) -> state, with the weights of `start` where it has them.

    The others depend on the seed and their own names, so arms share those they can.
    """

    def initialize(seed: jax.Array, batch: Batch, hyper: Hyper, start: Any) -> State:
        fresh, given = flatten(dict(network.init(jax.random.key(seed), batch)["params"])), flatten(start)
        params = nest({name: given.get(name, weight) for name, weight in fresh.items()})
        return laid_out({"params": params, "optimizer": make_optimizer(optimizer, hyper).init(params)}, is_sharded)

    copied, split = shardings()
    return jax.jit(initialize, in_shardings=(copied, split, copied, copied))


@functools.cache
def updater(network: nn.Module, optimizer: str, is_sharded: bool, micro_batches: int) -> jax.stages.Wrapped:
    """(state, batch, hyper) -> (state, totals, gradient norm). The old state's memory becomes the new state's."""

    def update(state: State, batch: Batch, hyper: Hyper) -> tuple[State, Totals, jax.Array]:
        grads, sums = gradients(network, laid_out(state["params"], False), batch, hyper.loss_scales, micro_batches)
        grads = laid_out(grads, is_sharded)
        changes, moments = make_optimizer(optimizer, hyper).update(grads, state["optimizer"], state["params"])
        state = {"params": optax.apply_updates(state["params"], changes), "optimizer": moments}
        return laid_out(state, is_sharded), sums, optax.tree.norm(grads)

    copied, split = shardings()
    return jax.jit(update, in_shardings=(None, split, copied), out_shardings=(None, copied, copied), donate_argnums=0)


@jax.jit
def gathered(params: Any) -> Any:
    return laid_out(params, False)


@functools.cache
def scorer(network: nn.Module) -> jax.stages.Wrapped:
    """(params, batch) -> the network's output, without dropout if the batch has no keys for it."""

    def score(params: Any, batch: Batch) -> Any:
        return network.apply({"params": params}, batch)

    copied, split = shardings()
    return jax.jit(score, in_shardings=(copied, split), out_shardings=copied)
