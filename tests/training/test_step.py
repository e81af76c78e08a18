import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from support import network_and_batch, resolved

from bert_jax.training.optimizers import Hyper, learning_rates, make_optimizer
from bert_jax.training.step import gradients, means


class Scaled(nn.Module):
    @nn.compact
    def __call__(self, batch):
        return {"term": {"loss": self.param("scale", nn.initializers.ones, ()) * batch["losses"]}}


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_the_loss_is_a_mean_over_targets_not_a_mean_of_means(micro_batches):
    batch = {"losses": np.float32([[4, 9, 9], [0, 0, 0]]), "term_weights": np.float32([[1, 0, 0], [1, 1, 1]])}
    grads, sums = gradients(Scaled(), {"scale": np.float32(1)}, batch, {"term": 1.0}, micro_batches)
    assert means([sums]) == {"term_loss": 1.0} and grads["scale"] == 1.0


def test_micro_batches_give_the_whole_batchs_gradient_even_with_dropout():
    network, params, batch = network_and_batch(model__layers=1, model__dropout=0.1, model__attention_dropout=0.1)
    batch["dropout_keys"] = np.arange(12, dtype=np.uint32).reshape(6, 2)
    differentiate = jax.jit(gradients, static_argnums=(0, 4))
    whole, split = (differentiate(network, params, batch, {"mlm": 1.0, "sentence": 1.0}, parts) for parts in (1, 3))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), whole, split)


def updates_of(name, params, gradient_list, weight_decay=0.1, clip_norm=np.inf):
    optimizer = make_optimizer(name, Hyper(0.01, weight_decay, 0.999, clip_norm, {}))
    return run(optimizer, params, gradient_list)


def run(optimizer, params, gradient_list):
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for grads in gradient_list:
        changes, state = update(grads, state, params)
    return changes


def small_tree(seed):
    random = np.random.default_rng(seed)
    shapes = {"block_0": {"kernel": (16, 48), "bias": (48,)}, "embeddings": {"tokens": (30, 16)}}
    return jax.tree.map(
        lambda shape: random.standard_normal(shape, np.float32), shapes, is_leaf=lambda x: type(x) is tuple
    )


def test_only_kernels_and_embeddings_decay():
    _, params, _ = network_and_batch("spanbert:toy", model__layers=1)
    changes = updates_of("adamw", params, [jax.tree.map(np.zeros_like, params)])
    moved = {path[-1].key for path, change in jax.tree.leaves_with_path(changes) if change.any()}
    still = {path[-1].key for path, change in jax.tree.leaves_with_path(changes) if not change.any()}
    assert moved == {"kernel", "tokens", "positions", "segments", "offsets"} and still == {"bias", "scale"}


@pytest.mark.parametrize(("name", "reference"), [("adamw", optax.adamw), ("lamb", optax.lamb)])
def test_matrices_move_as_in_optax(name, reference):
    params, grads = small_tree(0), [small_tree(1), small_tree(2)]
    found = updates_of(name, params, grads, clip_norm=1.0)
    expected = run(
        optax.chain(optax.clip_by_global_norm(1.0), reference(0.01, eps=1e-6, weight_decay=0.1)), params, grads
    )
    np.testing.assert_allclose(found["block_0"]["kernel"], expected["block_0"]["kernel"], rtol=1e-4, atol=1e-8)


def test_berts_adam_has_no_bias_correction():
    params, grads = small_tree(0), [small_tree(1), small_tree(2)]
    weight, first, second = (tree["block_0"]["kernel"] for tree in (params, *grads))
    m, v = 0.09 * first + 0.1 * second, 0.000999 * first**2 + 0.001 * second**2
    found = updates_of("bert_adam", params, grads)["block_0"]["kernel"]
    np.testing.assert_allclose(found, -0.01 * (m / (np.sqrt(v) + 1e-6) + 0.1 * weight), rtol=1e-3, atol=1e-7)


def test_muon_orthogonalises_block_matrices_and_leaves_the_rest_to_adam():
    params, grads = small_tree(0), [small_tree(1)]
    muon, adam = (updates_of(name, params, grads, weight_decay=0.0) for name in ("muon", "adamw"))
    np.testing.assert_allclose(muon["embeddings"]["tokens"], adam["embeddings"]["tokens"], rtol=1e-5)
    np.testing.assert_allclose(muon["block_0"]["bias"], adam["block_0"]["bias"], rtol=1e-5)
    u, _, vt = np.linalg.svd(grads[0]["block_0"]["kernel"], full_matrices=False)
    along_each_direction = u.T @ muon["block_0"]["kernel"] @ vt.T / (-0.01 * 0.2 * 48**0.5)
    np.testing.assert_allclose(along_each_direction, 0.9 * np.eye(16), atol=0.3)


@pytest.mark.parametrize("schedule", ["linear", "cosine", "wsd"])
def test_warm_up_counts_updates_not_micro_batches(schedule):
    rates = learning_rates(resolved(train__steps=100, train__schedule=schedule, train__micro_batches=4).train) / 2e-3
    assert rates[:10] == pytest.approx(np.arange(1, 11) / 10, rel=1e-5)
    assert (np.diff(rates[9:]) <= 0).all() and 0 < rates[-1] < 0.06
    assert rates[39] == pytest.approx({"linear": 2 / 3, "cosine": 0.75, "wsd": 1}[schedule], abs=0.01)


@pytest.mark.parametrize("schedule", ["linear", "cosine", "wsd"])
@pytest.mark.parametrize("steps", [1, 2, 50])
def test_no_warm_up_starts_at_the_peak(schedule, steps):
    rates = learning_rates(resolved(train__steps=steps, train__warmup=0, train__schedule=schedule).train)
    assert rates[0] == pytest.approx(2e-3) and rates.min() > 0
