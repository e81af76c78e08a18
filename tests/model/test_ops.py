import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special, stats

from bert_jax.model.ops import vocabulary
from bert_jax.model.ops.activation import gelu
from bert_jax.model.ops.attention import attention
from bert_jax.model.ops.dropout import dropout, fold
from bert_jax.model.ops.products import project

KEYS = np.random.default_rng(0).integers(0, 2**32, (4, 2), dtype=np.uint32)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_dropout_keeps_the_mean_and_repeats_no_mask():
    masks = np.stack([dropout(jnp.ones((4, 2, 20_000)), fold(KEYS, site), 0.1) for site in range(3)]).reshape(24, -1)
    assert np.unique(masks) == pytest.approx([0, 1 / 0.9])
    assert (masks == 0).mean(1) == pytest.approx(0.1, abs=0.01)
    # Over sites, rows and heads, and between neighbours.
    assert np.abs(np.corrcoef([*masks, np.roll(masks[0], 1)]) - np.eye(25)).max() < 0.03


def test_the_cpus_hints_change_no_result(monkeypatch):
    q, k, v = (normal(seed, 4, 6, 4, 8) for seed in range(3))
    results = []
    for on_cpu in (True, False):
        monkeypatch.setattr(jax, "default_backend", lambda on_cpu=on_cpu: "cpu" if on_cpu else "gpu")
        results.append(jax.jit(lambda: attention(q, k, v, np.ones((4, 6)), True, None, KEYS, 0.3))())
    np.testing.assert_allclose(*results, atol=1e-6)


def test_gelu_is_the_exact_form():
    x = np.linspace(-6, 6, 1001, dtype=np.float32)
    np.testing.assert_allclose(gelu(x), x * special.ndtr(x), atol=2e-6)


@pytest.mark.parametrize(("inputs", "outputs"), [(5, 9), (9, 5)])
def test_project_has_the_gradient_of_a_product(inputs, outputs):
    operands = normal(0, 7, inputs), normal(1, inputs, outputs)
    found, expected = (
        jax.grad(lambda x, w, f=f: jnp.sin(f(x, w)).sum(), (0, 1))(*operands) for f in (project, jnp.dot)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, expected)


@pytest.mark.parametrize("scale", [1, 30])
def test_cross_entropy_matches_optax(scale):
    x, table, bias, weights = scale * normal(0, 40, 8), normal(1, 128, 8), normal(2, 128), normal(3, 40)
    labels = np.where(np.arange(40) % 2, (x @ table.T + bias).argmax(1), 5)

    def ours(*operands):
        return vocabulary.cross_entropy(*operands, labels)[0] @ weights

    def theirs(x, table, bias):
        return optax.softmax_cross_entropy_with_integer_labels(x @ table.T + bias, labels) @ weights

    found, expected = (jax.jit(jax.value_and_grad(f, (0, 1, 2)))(x, table, bias) for f in (ours, theirs))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4 * scale), found, expected)
    is_right = jax.jit(vocabulary.cross_entropy)(x, table, bias, labels)[1]
    np.testing.assert_array_equal(is_right, (x @ table.T + bias).argmax(1) == labels)


def test_samples_follow_the_softmax_and_never_the_padding():
    logits = np.concatenate([normal(0, 200), np.full(184, -1e9, np.float32)])
    draws = np.random.default_rng(1).random(30_000, np.float32)
    draws[:2] = 0, 1 - 2**-24
    samples = np.asarray(jax.jit(vocabulary.sample)(np.tile(np.exp(logits), (len(draws), 1)), draws))
    assert samples[:2].tolist() == [0, 199] and samples.max() == 199
    expected = len(draws) * special.softmax(logits[:200].astype(float))
    assert stats.chisquare(np.bincount(samples, minlength=200), expected).pvalue > 0.01


def test_the_likeliest_entry_is_numpys_argmax_even_among_ties():
    odds = np.random.default_rng(0).integers(0, 300, (200, 384)).astype(np.float32)
    assert vocabulary.likeliest(odds).tolist() == odds.argmax(1).tolist()
