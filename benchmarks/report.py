"""The time of a whole `bert-jax report` command, on made-up sweeps with three tasks and long logs.

python benchmarks/report.py
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reports.made_up import counters, full_run, write_sweep

TASKS = ("sst2", "wnut17", "blimp")
SHAPES = ((3, 1, 3), (10, 1, 20), (8, 5, 5), (10, 10, 2))  # mask rates, depths, seeds
LOG_LINES = 1000


def write(folder, rates, depths, seeds):
    draws = random.Random(0)
    grid = [{"mask.rate": (2 + n) / 20, "model.layers": 2 + m} for n in range(rates) for m in range(depths)]
    names = [", ".join(f"{name}={value}" for name, value in settings.items()) for settings in grid]
    arms = {name: [full_run(draws, n / 2000, TASKS) for _ in range(seeds)] for n, name in enumerate(names)}
    tasks = [{"name": name, "metric": "accuracy"} for name in TASKS]
    write_sweep(folder, arms, varied=list(grid[0]), seeds=seeds, settings=grid, tasks=tasks, margin=0.01)
    training = "".join(json.dumps(counters(step) | {"train/loss": 4.0}) + "\n" for step in range(1, LOG_LINES))
    for log in Path(folder).glob("*/*/metrics.jsonl"):
        log.write_text(training + log.read_text())


def timed(folder):
    """CPU and wall seconds."""
    cpu, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([sys.executable, "-m", "bert_jax", "report", folder], check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu, time.perf_counter() - wall


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("| Arms | Seeds | Runs | CPU seconds | Wall seconds |\n|---|---|---|---|---|")
    for rates, depths, seeds in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write(folder, rates, depths, seeds)
            cpu, wall = map(statistics.median, zip(*(timed(folder) for _ in range(repeats)), strict=True))
        print(f"| {rates * depths} | {seeds} | {rates * depths * seeds} | {cpu:.1f} | {wall:.1f} |")


if __name__ == "__main__":
    main()
