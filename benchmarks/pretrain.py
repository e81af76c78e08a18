"""Tokens a second and peak memory of `pretrain` beside Transformers on PyTorch, on the same rows, in turns.

    python benchmarks/pretrain.py 'wiki/*.jsonl.xz' --sizes tiny mini [--config.FIELD=VALUE ...]

Each measurement is a process of its own. All train BERT with MLM, NSP, dropout, clipping and AdamW; none counts
padding, compilation or the first steps. Ours builds its batches as it goes, while the peers get theirs ready made.
Memory is the device's on a GPU, and else the whole process's.

stock     BertForPreTraining as shipped (on a GPU, under torch.compile)
tuned     scores only the targets, and pads the vocabulary
best      tuned, with the allocator settings that bert_jax gives itself
compiled  best, under torch.compile
graphs    compiled, with CUDA graphs
"""

import argparse
import json
import resource
import statistics
import tempfile
from pathlib import Path

from common import machine, noted, settings_of, timed

from bert_jax import load_config

KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
PEER = Path(__file__).with_name("peer_pretrain.py")
WARM_UP = 3


def measure_ours(size, settings):
    import jax

    from bert_jax import pretrain

    with tempfile.TemporaryDirectory() as workdir:
        pretrain(load_config(size, settings), workdir)
        first, *_, last = map(json.loads, Path(workdir, "metrics.jsonl").read_text().splitlines())
    tokens, flops, seconds = (last[name] - first[name] for name in ("tokens", "flops", "seconds"))
    resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident)
    return {"speed": tokens / seconds, "flops": flops / seconds, "bytes": peak}


def measure(who, size, settings):
    program = (__file__, "-", "--child") if who == "bert_jax" else (PEER, who)
    environment = {} if who in ("bert_jax", "stock", "tuned") else KEEP_FREED_MEMORY
    return json.loads(timed(*program, size, json.dumps(settings), environment=environment)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="as for data.source")
    parser.add_argument("--sizes", nargs="+", default=["tiny", "mini"])
    parser.add_argument("--peers", nargs="+", default=["stock", "tuned", "best", "compiled"])
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--steps", type=int, default=16, help="the stock peer takes a quarter as many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    given, others = parser.parse_known_args()
    if given.child:
        print(json.dumps(measure_ours(given.child[0], json.loads(given.child[1]))))
        return

    settings = {"data.source": given.source, "data.length": given.length, "data.held_out": 0, "exam.every": 10**6}
    settings |= {"train.batch_size": given.batch_size, "train.log_every": WARM_UP} | settings_of(others)
    print(machine())
    print("| Size | Who | Tokens/s, median | Range | bert_jax is | Peak MB | GFLOP/s |\n" + "|---" * 7 + "|")
    for size in given.sizes:
        runs = {who: [] for who in ("bert_jax", *given.peers)}
        for who in list(runs) * given.rounds:
            steps = WARM_UP + (max(1, given.steps // 4) if who == "stock" else given.steps)
            runs[who].append(measure(who, size, settings | {"train.steps": steps}))
        medians = {who: {key: statistics.median(x[key] for x in xs) for key in xs[0]} for who, xs in runs.items()}
        for who, median in medians.items():
            speeds, ratio = [run["speed"] for run in runs[who]], medians["bert_jax"]["speed"] / median["speed"]
            shown = "" if who == "bert_jax" else noted(f"pretrain {size}, length {given.length}: {who}", ratio)
            flops = f"{median['flops'] / 1e9:,.0f}" if "flops" in median else ""
            cells = f"{median['speed']:,.0f}", f"{min(speeds):,.0f}-{max(speeds):,.0f}", shown
            print(f"| {size}", who, *cells, f"{median['bytes'] / 1e6:,.0f}", f"{flops} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
