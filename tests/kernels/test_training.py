"""Whole networks and real runs, with and without kernels, over all the devices."""

import json

import jax
import numpy as np
import optax
import pytest
from support import logged, network_and_batch, small_config

from bert_jax import finetune, pretrain
from bert_jax.model.kernels import choice
from bert_jax.pretrained.load import load_model
from bert_jax.training.devices import shardings
from bert_jax.training.step import gradients

ROWS = max(2, jax.device_count())
OPERATIONS = ("attention", "norm", "activation")
KERNELS = {f"{name}_{way}" for name in OPERATIONS for way in ("forward", "backward")}
NARROW = {"model__layers": 2, "model__width": 32, "model__heads": 2, "train__precision": "float32"}
CAUSAL = {"objective__token": "clm", "objective__sentence": "none"}
DROPOUT = {"model__dropout": 0.2, "model__attention_dropout": 0.1}


def loss_and_gradients(preset, kernels, micro_batches=1, **settings):
    rows, (copied, split) = ROWS * micro_batches, shardings()
    network, params, batch = network_and_batch(preset, rows, **NARROW | DROPOUT | settings, model__kernels=kernels)
    batch["dropout_keys"] = np.random.default_rng(0).integers(0, 2**32, (rows, 2), np.uint32)
    scales = {name.removesuffix("_weights"): 1.0 for name in batch if name.endswith("_weights")}
    step = jax.jit(lambda *x: gradients(network, *x, scales, micro_batches), in_shardings=(copied, split))
    grads, sums = jax.device_get(step(params, batch))
    return {"losses": {term: sums[term]["loss"] for term in sums}, "gradients": grads}


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("spanbert:toy", {"micro_batches": 2, "data__length": 40}),
        ("modern:toy", {"model__recompute": True, "model__layers": 3}),
        ("toy", {**CAUSAL, "model__share_layers": True, "model__recompute": True, "model__activation": "gelu_tanh"}),
        ("toy", {**CAUSAL, "model__block": "modern"}),
        ("electra:toy", {}),
    ],
)
def test_a_networks_losses_and_gradients_are_unchanged(launched, preset, settings):
    found, expected = (loss_and_gradients(preset, kernels, **settings) for kernels in (True, False))
    assert launched == KERNELS
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6 + 1e-4 * np.abs(b).max()), found, expected)


@pytest.mark.parametrize("block", ["bert", "modern"])
def test_in_bfloat16_kernels_round_no_worse_than_plain_jax(block):
    exact = loss_and_gradients("toy", False, model__block=block)["gradients"]
    ours, plain = (
        optax.tree.norm(optax.tree.sub(rough["gradients"], exact))
        for kernels in (True, False)
        for rough in [loss_and_gradients("toy", kernels, model__block=block, train__precision="bfloat16")]
    )
    assert ours < 1.5 * plain


@pytest.mark.parametrize(
    ("card", "settings", "used"),
    [
        (None, {"model__width": 160, "model__heads": 1}, ("norm", "activation")),
        (None, {"model__width": 8192, "model__heads": 64}, ("attention", "activation")),
        (None, {"model__block": "cbow", "objective__sentence": "none"}, ()),
        (75, {}, ()),
    ],
)
def test_what_no_kernel_covers_takes_plain_jax_and_says_so(monkeypatch, launched, card, settings, used):
    if card:
        monkeypatch.setattr(choice, "compute_capability", lambda: card)
    monkeypatch.setattr("support._random_like", lambda shapes: shapes)  # tracing is enough
    network = network_and_batch("toy", ROWS, **settings, model__kernels=True)[0]
    assert launched == {f"{name}_forward" for name in used}
    assert choice.implementations(network.config) == {
        name: "triton" if name in used else "plain" for name in OPERATIONS
    }


def assert_same_curve(first, second, steps):
    ours, theirs = logged(first), logged(second)
    assert len(ours) == steps and ours == [pytest.approx(line, rel=1e-3) for line in theirs]


def recorded(workdir):
    return set(json.loads((workdir / "config.json").read_text())["kernels"].values())


@pytest.mark.parametrize("preset", ["toy", "modern:toy"])
def test_a_run_has_the_same_loss_curve(tmp_path, launched, preset):
    short = {"train__batch_size": ROWS, "train__steps": 8, "train__log_every": 1, "data__held_out": 0}
    for name, kernels in {"plain": False, "triton": True}.items():
        pretrain(small_config(preset, **NARROW | short, data__length=16, model__kernels=kernels), tmp_path / name)
        assert recorded(tmp_path / name) == {name} and launched == (KERNELS if kernels else set())
    assert_same_curve(tmp_path / "triton", tmp_path / "plain", 8)

    launched.clear()  # the model that it leaves asks for no GPU
    load_model(tmp_path / "triton").sentence_vectors(["The end."])
    assert not launched


def test_fine_tuning_has_the_same_loss_curve(tmp_path, launched):
    pretrain(small_config(**NARROW, train__steps=1, train__batch_size=ROWS, data__held_out=0), tmp_path / "start")
    (tmp_path / "rows.csv").write_text("text,label\n" + "".join(f"the {'a ' * n}end,{n % 2}\n" for n in range(8)))
    files = dict.fromkeys(("train", "eval"), str(tmp_path / "rows.csv"))
    short = {"train.steps": 4, "train.batch_size": 4, "train.log_every": 1, "train.precision": "float32"}
    for name, kernels in {"plain": False, "triton": True}.items():
        finetune(tmp_path / "start", "classify", tmp_path / name, **files, settings=short | {"model.kernels": kernels})
        assert recorded(tmp_path / name) == {name} and launched == (KERNELS if kernels else set())
    assert_same_curve(tmp_path / "triton/seed-0", tmp_path / "plain/seed-0", 4)
