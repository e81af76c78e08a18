"""Each kernel against the plain function that defines it: values and gradients, under the same dropout."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from bert_jax.model.kernels import activation, attention, norm, tiles
from bert_jax.model.ops.activation import activate
from bert_jax.model.ops.attention import attend, sees
from bert_jax.model.ops.dropout import dropout
from bert_jax.model.ops.norm import add_and_norm

ROWS = max(2, jax.device_count())
KEYS = np.random.default_rng(0).integers(0, 2**32, (ROWS, 2), dtype=np.uint32)
TOLERANCE = {"float32": 2e-5, "bfloat16": 2e-2}  # of an array's largest element; bfloat16 rounds by up to 0.4% a time


def normal(seed, *shape, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(jnp.dtype(dtype))


def packed_texts(length, longest, seed=0):
    """Texts of random sizes, numbered from 1, then some padding."""
    random = np.random.default_rng(seed)
    texts = [np.repeat(1 + np.arange(length), random.integers(1, longest + 1, length))[:length] for _ in range(ROWS)]
    return np.where(np.arange(length) < random.integers(length * 3 // 4, length + 1, (ROWS, 1)), texts, 0)


def assert_same(kernel, plain, operands, dtype, slack=1):
    """The plain side works in float32 on the same inputs, so that all the rounding is the kernel's."""

    def values_and_gradients(function, operands):
        outputs, backward = jax.vjp(function, *operands)
        cotangents = jax.tree.map(lambda x: normal(9, *x.shape, dtype=dtype).astype(x.dtype), outputs)
        return outputs, backward(cotangents)

    run = jax.jit(values_and_gradients, static_argnums=0)
    found, expected = run(kernel, operands), run(plain, jax.tree.map(np.float32, operands))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    assert {x.dtype.name for x in jax.tree.leaves(found[0])} == {dtype}
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(
            np.float32(ours), theirs, rtol=0, atol=slack * TOLERANCE[dtype] * np.abs(theirs).max()
        )


@pytest.mark.parametrize(
    ("dtype", "length", "longest", "heads", "size", "queries", "features"),
    [
        ("bfloat16", 128, 200, 2, 64, 0, "dropout"),
        ("bfloat16", 128, 50, 1, 64, 21, "dropout rotary"),
        ("bfloat16", 77, 30, 3, 24, 0, "causal rotary"),
        ("bfloat16", 512, 400, 1, 64, 0, "dropout"),
        ("bfloat16", 601, 150, 1, 64, 0, "dropout causal rotary"),
        ("bfloat16", 300, 100, 1, 64, 140, "dropout causal"),
        ("bfloat16", 130, 130, 1, 128, 0, "dropout rotary"),
        ("float32", 9, 4, 3, 5, 0, "dropout causal"),
        ("float32", 8, 8, 2, 2, 1, "rotary"),
        ("float32", 100, 40, 2, 64, 0, "dropout"),
        ("float32", 131, 50, 2, 20, 0, "dropout causal rotary"),
        ("float32", 70, 30, 2, 16, 90, "dropout causal rotary"),
        ("float32", 97, 9, 1, 16, 0, "shuffled"),
        ("float32", 40, 40, 1, 100, 7, "dropout steep"),
    ],
)
def test_attention(dtype, length, longest, heads, size, queries, features):
    random, width, texts = np.random.default_rng(0), heads * size, packed_texts(length, longest)
    shapes = [(queries, width), (length, 2 * width)] if queries else [(length, 3 * width)]
    projected = tuple(normal(seed, ROWS, *shape, dtype=dtype) for seed, shape in enumerate(shapes))
    steepness = 50 if "steep" in features else 1  # scores whose exponentials would overflow, and whose rounding grows
    projected = (steepness * projected[0], *projected[1:])
    options = {
        "texts_BxT": random.permuted(texts, axis=1) if "shuffled" in features else texts,
        "positions_BxT": random.integers(0, 600, (ROWS, length)) if "rotary" in features else None,
        "queries_BxQ": random.integers(0, length + 1, (ROWS, queries)) if queries else None,  # a span may end a row
        "keys": KEYS if "dropout" in features else None,
        "heads": heads,
        "causal": "causal" in features,
        "rate": 0.3,
    }
    assert_same(*(functools.partial(f, **options) for f in (attention.attend, attend)), (projected,), dtype, steepness)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_takes_just_the_steps_that_show_a_key(causal):
    texts, places = packed_texts(1024, 200), np.tile(np.arange(1024), (ROWS, 1))
    plan = tiles.Plan(1024, 1024, 1, 64, False, causal, False, 0.0, False, 90, is_backward=True)
    spans, seen = np.asarray(tiles.spans(plan, texts, places, texts)), np.asarray(sees(texts, causal))
    steps = np.arange(1024 // plan.step)
    is_needed = np.concatenate([seen.swapaxes(1, 2), seen], 1).reshape(ROWS, plan.tiles, plan.tile, -1, plan.step)
    np.testing.assert_array_equal((spans[..., :1] <= steps) & (steps < spans[..., 1:]), is_needed.any((2, 4)))


@pytest.mark.parametrize(
    ("dtype", "length", "width", "features"),
    [
        ("bfloat16", 33, 768, "branch biases dropout post"),
        ("bfloat16", 128, 256, "branch pre"),
        ("float32", 77, 100, "branch biases dropout post"),
        ("float32", 33, 6, "branch biases post"),
        ("float32", 1, 257, "branch dropout pre"),
        ("float32", 40, 64, "pre"),
        ("float32", 5, 64, "branch dropout sum"),
        ("float32", 3, 3000, "branch biases dropout pre"),
    ],
)
def test_add_and_norm(dtype, length, width, features):
    x, branch = (normal(seed, ROWS, length, width, dtype=dtype) for seed in range(2))
    bias, scale, shift = normal(2, 3, width)
    bias, shift = (bias, shift) if "biases" in features else (None, None)
    used = {"post": slice(1, 2), "pre": slice(2), "sum": slice(1)}[features.split()[-1]]

    def using(function):
        return lambda *operands: function(*operands, KEYS if "dropout" in features else None, 0.3, 0.01)[used]

    operands = x, branch if "branch" in features else None, bias, scale, shift
    assert_same(using(norm.add_and_norm), using(add_and_norm), operands, dtype)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.9])
def test_dropout_draws_the_very_same_mask(rate):
    ones = jnp.ones((ROWS, 50, 300))
    kept = jax.jit(lambda: norm.add_and_norm(0 * ones, ones, None, ones[0, 0], None, KEYS, rate, 1e-12)[0])()
    np.testing.assert_array_equal(kept, dropout(ones, KEYS, rate))


@pytest.mark.parametrize("form", ["gelu", "gelu_tanh", "gated"])
@pytest.mark.parametrize(
    ("dtype", "length", "inputs", "has_bias"),
    [("bfloat16", 64, 512, True), ("float32", 37, 330, True), ("float32", 1, 2, False)],
)
def test_activation(form, dtype, length, inputs, has_bias):
    operands = normal(0, ROWS, length, inputs, dtype=dtype), normal(1, inputs) if has_bias else None
    assert_same(lambda *x: activation.activate(*x, form), lambda *x: activate(*x, form), operands, dtype)


def test_gelu_and_its_slope_are_exact_to_float32s_rounding():
    line = np.concatenate([np.linspace(-10, 10, 4090), [0, 1e-20, -1e4, 1e4, -1e30, 1e30]]).astype(np.float32)
    x = np.tile(line.reshape(32, 128), (ROWS, 1, 1))
    y, backward = jax.vjp(jax.jit(lambda x: activation.activate(x, None, "gelu")), x)
    share, density = special.ndtr(np.float64(x)), stats.norm.pdf(np.float64(x))
    np.testing.assert_allclose(y, x * share, rtol=2e-7, atol=1e-6)
    np.testing.assert_allclose(backward(np.ones_like(x))[0], share + x * density, rtol=0, atol=1e-6)
