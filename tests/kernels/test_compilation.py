"""Whole training steps, lowered for an A100 and an H100 by the real jax-triton, and each kernel then assembled.

This needs no GPU. Run as a script, it prints what each kernel takes of the card.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

MODERN = {"model__block": "modern", "objective__sentence": "none"}
STEPS = {  # a preset, the length, the precision, and other settings
    "base": ("base", 128, "bfloat16", {"train__micro_batches": 2}),
    "long mini": ("mini", 512, "bfloat16", {"model__recompute": True}),
    "long causal modern base": ("base", 512, "bfloat16", {**MODERN, "objective__token": "clm"}),
    "modern mini in float32": ("mini", 128, "float32", MODERN),
}
MOST_SHARED = 99 * 1024  # bytes for one program, on the smallest cards that have kernels
MOST_SPILLED = 128  # bytes for one thread


def lower_every_step(card):
    import jax
    import numpy as np
    from support import batcher_of, numbered_store, random_documents, rows_of
    from triton.backends.nvidia import compiler

    from bert_jax.model.kernels import choice
    from bert_jax.pretraining.network import make_network
    from bert_jax.training.optimizers import Hyper
    from bert_jax.training.step import initializer, updater

    def make_ptx(self, source, metadata, *rest, original=compiler.CUDABackend.make_ptx):
        ptx = original(self, source, metadata, *rest)
        print(json.dumps({"step": name, "kernel": metadata["name"], "shared": metadata["shared"], **assemble(ptx)}))
        return ptx

    compiler.CUDABackend.make_ptx, choice.compute_capability = make_ptx, lambda: card
    store = numbered_store(random_documents(0), vocab_size=100)
    for name, (preset, length, precision, settings) in STEPS.items():  # noqa: B007 (make_ptx reads the name)
        given = {"model__kernels": True, "model__layers": 2, "data__length": length, "train__precision": precision}
        batcher = batcher_of(store, preset, **given | settings)
        batch = rows_of(batcher, 8) | {"dropout_keys": np.zeros((8, 2), np.uint32)}
        hyper = Hyper(1e-3, 0.01, 0.99, 1.0, {key[:-8]: 1.0 for key in batch if key.endswith("_weights")})
        program = make_network(batcher.config, 100), "adamw", False
        state = jax.eval_shape(initializer(*program), np.uint32(0), batch, hyper, {})
        update = updater(*program, batcher.config.train.micro_batches)
        update.trace(state, batch, hyper).lower(lowering_platforms=("cuda",))


def assemble(ptx):
    import triton

    ptxas, target = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas", re.search(r"\.target (\w+)", ptx)[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [ptxas, "-v", "--gpu-name", target, "kernel.ptx"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    patterns = {"registers": r"Used (\d+) registers", "spilled": r"(\d+) bytes spill stores"}
    return {"target": target} | {name: int(re.search(pattern, said)[1]) for name, pattern in patterns.items()}


@pytest.mark.parametrize("card", [80, 90])
def test_every_kernel_compiles_and_fits(request, card):
    given = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4", "TRITON_INTERPRET": "0"}
    given["PYTHONPATH"] = os.pathsep.join([str(request.path.parents[1]), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, request.path, str(card)]
    done = subprocess.run(command, env=os.environ | given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kernels = [json.loads(line) for line in done.stdout.splitlines()]
    assert len({(kernel["step"], kernel["kernel"]) for kernel in kernels}) == 6 * len(STEPS)
    for kernel in kernels:
        assert kernel["target"].startswith(f"sm_{card}")
        assert kernel["shared"] <= MOST_SHARED and kernel["spilled"] <= MOST_SPILLED, kernel


if __name__ == "__main__":
    lower_every_step(int(sys.argv[1]))
