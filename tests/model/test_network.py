import dataclasses
import re

import jax
import numpy as np
import pytest
from support import PAD, batcher_of, network_and_batch, numbered_store, random_documents, resolved, rows_of

from bert_jax.model.encoder import Embeddings, Encoder
from bert_jax.model.layers import Norm
from bert_jax.objectives.replaced_tokens import fill_in
from bert_jax.pretraining.cost import flops_per_row
from bert_jax.pretraining.network import make_network
from bert_jax.training.optimizers import Hyper
from bert_jax.training.step import gradients, initializer, totals, updater

BLOCKS = ["bert", "modern", "cbow"]


def encode(network, params, batch, read=None, keys=None):
    @jax.jit
    def forward(params, batch):
        embedded = Embeddings(network.config, 100, "float32").apply({"params": params["embeddings"]}, batch, None)
        encoder = Encoder(network.config, network.causal)
        return encoder.apply({"params": params.get("encoder", {})}, embedded, batch, keys, read)

    return np.asarray(forward(params, batch))


def all_gradients(network, params, batch):
    scales = {name.removesuffix("_weights"): 1.0 for name in batch if name.endswith("_weights")}
    return jax.jit(gradients, static_argnums=0)(network, params, batch, scales)


@pytest.mark.parametrize(("size", "published"), [("tiny", 4_385_920), ("mini", 11_170_560), ("base", 109_482_240)])
def test_sizes_have_the_published_number_of_weights(size, published):
    batcher = batcher_of(numbered_store([[5, 5]] * 2), size)
    network = make_network(batcher.config, 30522)
    params = jax.eval_shape(network.init, jax.random.key(0), rows_of(batcher, 1))["params"]
    counted = jax.tree.leaves([params["embeddings"], params["encoder"], params["sentence"]["pooler"]])
    assert sum(x.size for x in counted) - (30592 - 30522) * batcher.config.model.width == published


def test_initial_weights_are_berts_and_shared_between_arms():
    def initial(**settings):
        network, _, batch = network_and_batch(model__init_std=0.02, model__layers=1, **settings)
        return jax.jit(network.init)(jax.random.key(0), batch)["params"]

    nsp, none = initial(), initial(objective__sentence="none")
    np.testing.assert_equal(jax.device_get({name: nsp[name] for name in none}), jax.device_get(none))
    kernel = np.asarray(nsp["encoder"]["block_0"]["qkv"]["kernel"])
    assert np.abs(kernel).max() <= 0.04 and kernel.std() == pytest.approx(0.02 * 0.8796, rel=0.03)


def test_the_norms_epsilon_is_berts():
    """Only so small an input tells 1e-12 from Flax's 1e-6. Logits hardly do."""
    norm, x = Norm(resolved("bert:base").model), np.float32([[-1e-6, 1e-6]])
    np.testing.assert_allclose(norm.init_with_output(jax.random.key(0), x)[0], [[-(0.5**0.5), 0.5**0.5]], rtol=1e-5)


@pytest.mark.parametrize("block", BLOCKS)
def test_reading_a_few_positions_changes_nothing(block):
    network, params, batch = network_and_batch(model__block=block)
    expected = np.take_along_axis(encode(network, params, batch), batch["targets"][..., None], 1)
    np.testing.assert_allclose(encode(network, params, batch, batch["targets"]), expected, atol=1e-5)


@pytest.mark.parametrize("block", BLOCKS)
def test_a_packed_text_is_encoded_as_if_alone(block):
    network, params, batch = network_and_batch(model__block=block, objective__sentence="none", data__length=64)
    assert (batch["texts"].max(1) > 1).all()
    alone = {name: np.zeros_like(batch[name]) for name in ("ids", "texts", "segments", "positions")}
    alone["ids"][:] = PAD
    for row, is_second in enumerate(batch["texts"] == 2):
        for name in ("ids", "texts"):
            alone[name][row, : is_second.sum()] = batch[name][row, is_second]
        alone["positions"][row] = np.arange(64)
    packed = encode(network, params, batch)[batch["texts"] == 2]
    np.testing.assert_allclose(packed, encode(network, params, alone)[alone["texts"] == 2], atol=2e-5)


@pytest.mark.parametrize("block", ["bert", "modern"])
def test_a_causal_model_cannot_see_ahead(block):
    network, params, batch = network_and_batch(model__block=block, objective__token="clm")
    edited = batch | {"ids": np.where(np.arange(32) >= 4, 50, batch["ids"])}
    before, after = (jax.jit(network.apply)({"params": params}, rows)["clm"]["loss"] for rows in (batch, edited))
    # Slot k predicts position k + 1, so slot 3 predicts the first edited token, and must not have seen it.
    np.testing.assert_array_equal(before[:, :4], after[:, :4])
    assert (before[:, 4] != after[:, 4]).any()


def test_cbow_is_the_mean_of_a_window():
    network, params, batch = network_and_batch(model__block="cbow", model__window=2, data__format="full_sentences")
    embedded = Embeddings(network.config, 100, "float32").apply({"params": params["embeddings"]}, batch, None)
    output = encode(network, params, batch)
    np.testing.assert_allclose(output[0, 5], embedded[0, 3:8].mean(0), atol=1e-6)
    np.testing.assert_allclose(output[0, 0], embedded[0, :3].mean(0), atol=1e-6)


def test_attention_dropout_differs_between_identical_rows():
    network, params, batch = network_and_batch(model__attention_dropout=0.1)
    twins = {name: values[[0, 0]] for name, values in batch.items()}
    keys = batcher_of(numbered_store([[5, 5]] * 2), train__batch_size=2).training_batch(0)["dropout_keys"]
    plain, dropped = encode(network, params, twins), encode(network, params, twins, keys=keys)
    np.testing.assert_allclose(plain[0], plain[1], atol=1e-6)
    assert np.abs(dropped[0] - dropped[1]).max() > 0.01


@pytest.mark.parametrize("recipe", ["bert", "spanbert", "electra", "modern"])
def test_every_weight_learns_and_empty_rows_add_nothing(recipe):
    network, params, batch = network_and_batch(f"{recipe}:toy", model__layers=1)
    padded = {name: np.concatenate([values[:4], np.zeros_like(values[4:])]) for name, values in batch.items()}
    ignored = {name: padded[name] if name.endswith("_weights") else batch[name] for name in batch}
    found = all_gradients(network, params, padded)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), found, all_gradients(network, params, ignored)
    )
    assert all(np.abs(x).max() > 0 for x in jax.tree.leaves(found[0]))
    assert not found[0]["embeddings"]["tokens"][100:].any()  # the vocabulary's padding
    nothing = all_gradients(network, params, {name: np.zeros_like(values) for name, values in batch.items()})
    assert not any(x.any() for x in jax.tree.leaves(nothing))


def test_electra_calls_a_right_guess_original():
    _, _, batch = network_and_batch("electra:toy")
    assert not fill_in(batch, batch["labels"])[1].any()
    ids, is_replaced = fill_in(batch, batch["labels"] + 1)
    assert is_replaced.sum() == batch["generator_weights"].sum() and (ids[:, 0] == batch["ids"][:, 0]).all()
    np.testing.assert_array_equal(batch["rtd_weights"], batch["texts"] > 0)


def test_electras_two_networks_share_only_their_embeddings():
    network, params, batch = network_and_batch("electra:toy", model__layers=1)
    differentiate = jax.jit(gradients, static_argnums=0)
    for detects, unreached in ((1.0, "generator"), (0.0, "encoder")):
        grads, _ = differentiate(network, params, batch, {"rtd": detects, "generator": 1 - detects})
        assert not any(x.any() for x in jax.tree.leaves(grads[unreached]))
        assert all(x.any() for x in jax.tree.leaves(grads["embeddings"]))


def test_the_boundary_head_reads_only_outside_its_span():
    """With attention's output cut, a vector knows only its own token."""
    network, params, batch = network_and_batch("spanbert:toy", model__layers=1)
    params["encoder"]["block_0"]["attention_out"]["kernel"][:] = 0
    row, slot = np.argwhere(batch["boundary_weights"])[0]
    first, last = batch["span_firsts"][row, slot], batch["span_lasts"][row, slot]

    def loss_after_editing(positions):
        ids = batch["ids"].copy()
        ids[row, positions] = 99
        return jax.jit(network.apply)({"params": params}, batch | {"ids": ids})["boundary"]["loss"][row, slot]

    assert loss_after_editing(slice(first, last + 1)) == loss_after_editing([])
    assert loss_after_editing([first - 1]) != loss_after_editing([]) != loss_after_editing([last + 1])


@pytest.mark.parametrize("recipe", ["bert", "modern", "electra"])
def test_bfloat16_stays_close_and_gives_float32_gradients(recipe):
    network, params, batch = network_and_batch(f"{recipe}:toy", model__layers=1)
    grads, sums = all_gradients(dataclasses.replace(network, dtype="bfloat16"), params, batch)
    exact_grads, exact = all_gradients(network, params, batch)
    term = "generator" if recipe == "electra" else "mlm"
    assert {x.dtype for x in jax.tree.leaves((grads, sums))} == {np.dtype("float32")}
    assert float(sums[term]["loss"]) == pytest.approx(float(exact[term]["loss"]), rel=0.01)
    assert sums[term]["loss"] != exact[term]["loss"]
    assert np.corrcoef(*(g["embeddings"]["tokens"].ravel() for g in (grads, exact_grads)))[0, 1] > 0.99


@pytest.mark.parametrize("recipe", ["bert", "electra"])
def test_in_bfloat16_the_state_and_every_softmax_stay_in_float32(recipe):
    network, _, batch = network_and_batch(f"{recipe}:toy", model__layers=1, train__precision="bfloat16")
    scales = {name.removesuffix("_weights"): 1.0 for name in batch if name.endswith("_weights")}
    hyper = Hyper(1e-3, 0.01, 0.999, 1.0, scales)
    state = initializer(network, "adamw", False).eval_shape(np.uint32(0), batch, hyper, {})
    update = updater(network, "adamw", False, 1).trace(state, batch, hyper)
    assert {x.dtype.name for x in jax.tree.leaves((state, update.out_info)) if x.ndim} == {"float32"}
    program = str(update.jaxpr)
    assert "bf16" in program and set(re.findall(r":(\w+)\[[^]]*\]\S* = (?:exp|log|log1p)\b", program)) == {"f32"}


@pytest.mark.parametrize(
    ("preset", "settings"),
    [(f"{recipe}:small", {}) for recipe in ("bert", "albert", "spanbert", "modern")]
    + [("small", {"objective__token": "clm"}), ("small", {"model__block": "cbow"}), ("electra:small", {})],
)
def test_counted_flops_are_those_that_xla_counts(preset, settings):
    config = resolved(preset, **settings)
    batch = rows_of(batcher_of(numbered_store(random_documents(0)), preset, **settings), 2)
    network = make_network(config, 8192)
    params = jax.eval_shape(network.init, jax.random.key(0), batch)["params"]
    forward = (
        jax.jit(lambda p, b: totals(network.apply({"params": p}, b), b)).lower(params, batch).cost_analysis()["flops"]
    )
    assert 2 * flops_per_row(config, 8192) / 3 == pytest.approx(forward, rel=0.04)
