"""What can be shown of a TPU without one. Lowering proves neither that a step compiles there, nor that it fits."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.experimental.pallas.ops.tpu import splash_attention
from support import network_and_batch

from bert_jax.model.ops import attention, platform
from bert_jax.training.optimizers import Hyper
from bert_jax.training.step import initializer, updater

pytestmark = pytest.mark.slow

LONG = {"data__length": 512, "model__width": 256}
STEPS = {  # a preset, its settings, and whether splash attention applies
    "nsp": ("toy", {"model__dropout": 0.1, "model__attention_dropout": 0.1, **LONG}, False),
    "albert": ("albert:toy", {}, False),
    "spanbert": ("spanbert:toy", {"train__micro_batches": 2}, False),
    "electra": ("electra:toy", LONG, True),
    "left to right": ("toy", {"objective__token": "clm", **LONG}, True),
    "cbow": ("toy", {"model__block": "cbow"}, False),
    "modern": ("modern:toy", {"model__recompute": True, **LONG}, True),
}


def lower_every_step():
    platform.platform = attention.platform = lambda: "tpu"
    optimizers = {"albert": "lamb", "modern": "muon"}
    for name, (preset, settings, has_splash) in STEPS.items():
        network, _, batch = network_and_batch(preset, 16, **settings | {"train__precision": "bfloat16"})
        batch["dropout_keys"] = np.zeros((16, 2), np.uint32)
        hyper = Hyper(1e-3, 0.01, 0.99, 1.0, {key[:-8]: 1.0 for key in batch if key.endswith("_weights")})
        program = network, optimizers.get(name, "adamw"), name == "modern"
        state = jax.eval_shape(initializer(*program), np.uint32(0), batch, hyper, {})
        update = updater(*program, settings.get("train__micro_batches", 1))
        exported = jax.export.export(update, platforms=["tpu"])(state, batch, hyper)
        assert exported.nr_devices == 8 and ("tpu_custom_call" in exported.mlir_module()) == has_splash, name
        print(name)


def test_every_objectives_step_lowers_for_eight_tpu_chips(request):
    given = {"JAX_NUM_CPU_DEVICES": "8", "PYTHONPATH": str(request.path.parents[1])}
    done = subprocess.run([sys.executable, request.path], env=os.environ | given, capture_output=True, text=True)
    assert done.stdout.splitlines() == list(STEPS), done.stderr


@pytest.mark.parametrize("causal", [False, True])
def test_splash_attention_is_plain_attention(monkeypatch, causal):
    random = np.random.default_rng(0)
    q, k, v, cotangent = random.standard_normal((4, 2, 640, 2, 64), np.float32)
    texts = np.stack([np.repeat([1, 2, 3, 0], [100, 300, 203, 37]), np.ones(640, int)]).astype(np.int32)

    def values_and_gradients():
        out, backward = jax.vjp(lambda *qkv: attention.attention(*qkv, texts, causal, None, None, 0), q, k, v)
        return out, *backward(cotangent)

    plain, make, made = jax.jit(lambda: values_and_gradients())(), splash_attention.make_splash_mha_single_device, []
    monkeypatch.setattr(attention, "platform", lambda: "tpu")
    monkeypatch.setattr(
        splash_attention,
        "make_splash_mha_single_device",
        lambda *x, **y: made.append(1) or make(*x, **y, interpret=True),
    )
    np.testing.assert_allclose(jax.jit(values_and_gradients)(), plain, atol=2e-5)
    assert made


if __name__ == "__main__":
    lower_every_step()
