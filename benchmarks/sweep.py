"""A whole `bert-jax sweep` command, from an empty compilation cache to the report.

    python benchmarks/sweep.py SOURCE --arms=5 --seconds=60 [--config.FIELD=VALUE ...]    # the share that is steps
    python benchmarks/sweep.py SOURCE --arms=3 --seconds=10 --peer                        # against a loop

A short run first sets the steps that take --seconds, and prepares the text. The loop starts a stock Transformers script
for each arm and seed. It only trains, on rows that are ready made: it has no evaluation, checkpoints or report.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from common import bert_jax, flags, machine, noted, settings_of, timed

SHARES = ("80/10/10", "100/0/0", "80/20/0", "80/0/20", "0/100/0")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="the text, as data.source takes it")
    parser.add_argument("--config", default="tiny")
    parser.add_argument("--seconds", type=float, default=60, help="of steps in each run")
    parser.add_argument("--arms", type=int, default=len(SHARES), choices=range(1, len(SHARES) + 1))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", action="store_true")
    given, others = parser.parse_known_args()
    settings, shares = {"data.source": given.source} | settings_of(others), SHARES[: given.arms]
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        shared = [f"--config={given.config}", f"--cache_dir={folder}/cache", *flags(settings)]
        short, _ = bert_jax("pretrain", *shared, "--config.train.steps=40", f"--workdir={folder}/short")
        steps = max(2, round(given.seconds * short["step"] / short["seconds"]))
        shutil.rmtree(f"{folder}/cache/compiled", ignore_errors=True)

        plan = f"--vary=mask.shares={','.join(shares)}", f"--seeds={given.seeds}", f"--config.train.steps={steps}"
        _, wall = bert_jax("sweep", *shared, *plan, f"--workdir={folder}/s")
        runs = [json.loads(path.read_text())["seconds"] for path in Path(folder).glob("s/*/seed-*/result.json")]
        print("| Runs | Steps in each | Seconds in steps | Wall seconds | Share in steps |\n|---|---|---|---|---|")
        print(f"| {len(runs)} | {steps} | {sum(runs):.0f} | {wall:.0f} | {sum(runs) / wall:.1%} |", flush=True)
        if given.peer:
            script = Path(__file__).with_name("peer_pretrain.py"), "stock", given.config
            settings |= {"train.steps": steps, "train.log_every": 1}
            arms = [settings | {"mask.shares": arm, "seed": seed} for arm in shares for seed in range(given.seeds)]
            cache = {"BERT_JAX_CACHE": f"{folder}/cache", "TORCHINDUCTOR_CACHE_DIR": f"{folder}/inductor"}
            loop = sum(timed(*script, json.dumps(arm), environment=cache)[1] for arm in arms)
            print(f"\nThe loop took {loop:.0f} s: {noted(f'sweep of {len(runs)} runs: stock loop', loop / wall)}")


if __name__ == "__main__":
    main()
