"""Reruns every benchmark, one after another, and draws the chart of docs/performance.md. About an hour on two cores.

python benchmarks/all.py 'wiki/*.jsonl.xz' DATA    # DATA holds the tasks' folders, as for --task_data
python benchmarks/all.py --chart_only
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from common import RATIOS
from matplotlib.figure import Figure

HERE = Path(__file__).parent
GOAL = 2
ON_GPU = "--peers", "stock", "compiled", "graphs", "--steps=80"


def commands(source, data):
    if shutil.which("nvidia-smi"):
        yield "pretrain", source, "--sizes", "base", "--batch_size=256", *ON_GPU
        yield "pretrain", source, "--sizes", "base", "--batch_size=64", "--length=512", *ON_GPU
        yield "pretrain", source, "--sizes", "mini", "--batch_size=128", *ON_GPU
        yield ("gpu_kernels",)
        sweep, seconds = ("sweep", source, "--config=mini"), 30
    else:
        yield "pretrain", source, "--steps=8", "--peers", "stock", "tuned", "best"
        sweep, seconds = ("sweep", source, "--config.train.batch_size=32"), 2.5
    yield "objectives", source, "--size=tiny"
    yield *sweep, "--arms=3", f"--seconds={seconds}", "--peer"
    yield sweep
    yield "finetune", "speed", data
    yield "prepare", source, "--datasets"
    yield "prepare", "--tokens", "1e9", "1e10"
    yield "batches", source, "--vocab_size=8192"
    yield ("report",)


def draw(path):
    ratios = json.loads(RATIOS.read_text())
    figure = Figure((7.5, 0.8 + 0.27 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    widths, colours = [x - 1 for x in ratios.values()], ["#2a6fb0" if x >= GOAL else "#9db8d2" for x in ratios.values()]
    axes.bar_label(axes.barh(list(ratios), widths, 0.7, 1, color=colours), [f" {x:.1f}x" for x in ratios.values()])
    axes.set(
        xscale="log", xlabel=f"bert_jax's speed over the peer's; dark bars reach {GOAL}x", xmargin=0.12, ymargin=0.01
    )
    axes.set_xticks([1, 2, 5, 10], ["1x", "2x", "5x", "10x"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", help="the text, and the tasks' folder")
    parser.add_argument("--chart_only", action="store_true", help="from the ratios that the benchmarks last noted")
    given = parser.parse_args()
    if len(given.paths) != (0 if given.chart_only else 2):
        parser.error("give the text and the tasks' folder, or --chart_only")
    for name, *arguments in commands(*given.paths) if given.paths else ():
        print(f"\n## {name}.py", *arguments, flush=True)
        subprocess.run([sys.executable, HERE / f"{name}.py", *arguments], check=True)
    draw(HERE.parent / "docs/speed.png")
