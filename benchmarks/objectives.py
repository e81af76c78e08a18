"""What each objective's step costs, against what its FLOPs predict from the speed of plain MLM.

python benchmarks/objectives.py 'wiki/*.jsonl.xz' --size mini
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from bert_jax import load_config, pretrain

OBJECTIVES = {
    "mlm": {},
    "mlm and nsp": {"objective.sentence": "nsp"},
    "span boundary": {"mask.unit": "span", "objective.span_boundary": True},
    "replaced tokens": {"objective.token": "rtd"},
    "left to right": {"objective.token": "clm"},
    "cbow": {"model.block": "cbow"},
    "mlm, modern block": {"model.block": "modern"},
}


def step_cost(size, settings):
    """The median step's seconds, and its FLOPs."""
    with tempfile.TemporaryDirectory() as workdir:
        result = pretrain(load_config(size, settings), workdir)
        clock = [json.loads(line)["seconds"] for line in Path(workdir, "metrics.jsonl").read_text().splitlines()]
    return statistics.median(b - a for a, b in zip(clock, clock[1:], strict=False)), result["flops"] / result["step"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="as for data.source")
    parser.add_argument("--size", default="mini")
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=10)
    arguments = parser.parse_args()
    shared = {"data.source": arguments.source, "data.held_out": 0, "objective.sentence": "none", "train.log_every": 1}
    shared |= {"train.batch_size": arguments.batch_size, "train.steps": arguments.steps}
    costs = {name: step_cost(arguments.size, shared | settings) for name, settings in OBJECTIVES.items()}
    seconds_a_flop = costs["mlm"][0] / costs["mlm"][1]
    print("| Objective | GFLOPs a step | ms a step | Over the prediction |\n|---|---|---|---|")
    for name, (seconds, flops) in costs.items():
        print(f"| {name} | {flops / 1e9:.1f} | {1e3 * seconds:.0f} | {seconds / flops / seconds_a_flop - 1:+.0%} |")


if __name__ == "__main__":
    main()
