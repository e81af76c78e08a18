"""Milliseconds of each kernel beside its plain definition, forward and backward.

    python benchmarks/gpu_kernels.py --sizes base mini --lengths 128 512

It needs an NVIDIA GPU. All is in bfloat16, with dropout, on rows that hold one text, so attention skips no tile.
"""

import argparse
import itertools
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

from bert_jax import load_config
from bert_jax.config.resolve import resolve
from bert_jax.errors import UserError
from bert_jax.model.kernels.choice import implementations, operation
from bert_jax.pretraining.network import make_network
from bert_jax.training.devices import shardings
from bert_jax.training.step import gradients

VOCAB_SIZE = 30522


def milliseconds(function, operands, repeats):
    """The median of five rounds, after compilation."""
    compiled, rounds = jax.jit(function), []
    jax.block_until_ready(compiled(*operands))
    for _ in range(5):
        began = time.perf_counter()
        for _ in range(repeats):
            outputs = compiled(*operands)
        jax.block_until_ready(outputs)
        rounds.append(1000 * (time.perf_counter() - began) / repeats)
    return statistics.median(rounds)


def made_up_batch(rows, length):
    random, targets = np.random.default_rng(0), round(0.15 * length)
    places = np.tile(np.arange(length), (rows, 1))
    batch = {
        "ids": random.integers(VOCAB_SIZE, size=(rows, length)),
        "texts": np.ones_like(places),
        "segments": np.zeros_like(places),
        "positions": places,
        "targets": np.sort(random.permuted(places, axis=1)[:, :targets]),
        "labels": random.integers(VOCAB_SIZE, size=(rows, targets)),
        "mlm_weights": np.ones((rows, targets), np.float32),
        "dropout_keys": random.integers(2**32, size=(rows, 2), dtype=np.uint32),
    }
    return jax.device_put(batch, shardings()[1])


def works(config, batch):
    """For each operation, and for the whole: a name, a function and its operands."""
    model, is_modern = config.model, config.model.block == "modern"
    attend, add_and_norm, activate = (operation(name, model) for name in ("attention", "norm", "activation"))

    def tokens(width):
        return jax.device_put(
            jax.random.normal(jax.random.key(0), (*batch["ids"].shape, width), "bfloat16"), shardings()[1]
        )

    def bias(width):
        return None if is_modern else jnp.zeros(width)

    def both_ways(function, *operands):
        def work(batch, cotangent, *operands):
            outputs, backward = jax.vjp(lambda *x: function(batch, *x), *operands)
            return outputs, backward(cotangent)

        return work, (batch, jax.jit(function)(batch, *operands), *operands)

    def attention(batch, qkv):
        positions, keys = batch["positions"] if is_modern else None, batch["dropout_keys"]
        return attend((qkv,), batch["texts"], positions, None, keys, model.heads, False, model.attention_dropout)

    def norm(batch, *operands):
        outputs = add_and_norm(*operands, batch["dropout_keys"], model.dropout, model.norm_epsilon)
        return outputs if is_modern else outputs[1]

    def activation(_, *operands):
        return activate(*operands, "gated" if is_modern else "gelu")

    width, inner = model.width, model.feed_forward * (2 if is_modern else 1)
    yield "attention", *both_ways(attention, tokens(3 * width))
    yield "norm", *both_ways(norm, tokens(width), tokens(width), bias(width), jnp.ones(width), bias(width))
    yield "activation", *both_ways(activation, tokens(inner), bias(inner))
    network = make_network(config, VOCAB_SIZE)
    params = jax.jit(network.init, out_shardings=shardings()[0])(jax.random.key(0), batch)["params"]
    yield "whole network", lambda *x: gradients(network, *x, {"mlm": 1.0}), (params, batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", default=["base", "mini"])
    parser.add_argument("--blocks", nargs="+", default=["bert", "modern"])
    parser.add_argument("--lengths", nargs="+", type=int, default=[128, 512])
    parser.add_argument("--tokens", type=int, default=32768, help="in a batch, for each device")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--whole", action="store_true", help="also the whole network, which is slow to compile")
    arguments = parser.parse_args()

    fixed = {"data.source": "none", "objective.sentence": "none", "train.precision": "bfloat16"}
    try:
        implementations(resolve(load_config("base", fixed | {"model.kernels": True})).model)
    except UserError as error:
        sys.exit(str(error))
    print(f"{jax.device_count()} x {jax.devices()[0].device_kind}\n")
    print("| Size | Block | Length | Work | Plain, ms | Kernels, ms | Speed-up |\n|---|---|---|---|---|---|---|")
    for size, block, length in itertools.product(arguments.sizes, arguments.blocks, arguments.lengths):
        batch = made_up_batch(max(1, arguments.tokens // length) * jax.device_count(), length)
        settings = fixed | {"model.block": block, "data.length": length}
        settings |= {"model.positions": max(512, length)} if block == "bert" else {}
        sides = (works(resolve(load_config(size, settings | {"model.kernels": on})), batch) for on in (False, True))
        for (name, *plain), (_, *kernels) in itertools.islice(zip(*sides, strict=True), 4 if arguments.whole else 3):
            slow, fast = (milliseconds(*side, arguments.repeats) for side in (plain, kernels))
            print(
                f"| {size} | {block} | {length} | {name} | {slow:.3f} | {fast:.3f} | {slow / fast:.2f}x |", flush=True
            )


if __name__ == "__main__":
    main()
