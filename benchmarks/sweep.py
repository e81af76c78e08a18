"""The share of a whole `bert-jax sweep` command's wall time that is training steps: 5 arms x 3 seeds.

python benchmarks/sweep.py SOURCE [--seconds=60] [--config.FIELD=VALUE ...]

A short run first sets the steps that take --seconds. It also prepares the text; the sweep compiles from nothing.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHARES = ("80/10/10", "100/0/0", "80/20/0", "80/0/20", "0/100/0")


def bert_jax(*arguments):
    command = [sys.executable, "-m", "bert_jax", *arguments, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="the text, as data.source takes it")
    parser.add_argument("--config", default="tiny")
    parser.add_argument("--seconds", type=float, default=60, help="of steps in each run")
    parser.add_argument("--arms", type=int, default=len(SHARES), choices=range(1, len(SHARES) + 1))
    parser.add_argument("--seeds", type=int, default=3)
    given, settings = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        shared = [f"--config={given.config}", f"--config.data.source={given.source}", f"--cache_dir={folder}/cache"]
        shared += settings
        short = bert_jax("pretrain", *shared, "--config.train.steps=40", f"--workdir={folder}/short")
        steps = max(1, round(given.seconds * short["step"] / short["seconds"]))
        shutil.rmtree(f"{folder}/cache/compiled", ignore_errors=True)

        arms = f"--vary=mask.shares={','.join(SHARES[: given.arms])}"
        began = time.perf_counter()
        bert_jax(
            "sweep", *shared, arms, f"--seeds={given.seeds}", f"--config.train.steps={steps}", f"--workdir={folder}/s"
        )
        wall = time.perf_counter() - began
        runs = [json.loads(path.read_text())["seconds"] for path in Path(folder).glob("s/*/seed-*/result.json")]
    print("| Runs | Steps in each | Seconds in steps | Wall seconds | Share in steps |\n|---|---|---|---|---|")
    print(f"| {len(runs)} | {steps} | {sum(runs):.0f} | {wall:.0f} | {sum(runs) / wall:.1%} |")


if __name__ == "__main__":
    main()
