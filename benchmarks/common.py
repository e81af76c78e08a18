"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

RATIOS = Path("runs/benchmarks/ratios.json")  # the newest of each, for the chart that all.py draws


def timed(*arguments, environment=None):
    """What a fresh Python process prints, and its wall seconds."""
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (environment or {}))
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - began


def bert_jax(*arguments):
    """A command's result, and its wall seconds."""
    printed, seconds = timed("-m", "bert_jax", *arguments, "--json")
    return json.loads(printed), seconds


def flags(settings):
    return [f"--config.{name}={value}" for name, value in settings.items()]


def settings_of(words):
    """Undoes `flags`."""
    return dict(word.removeprefix("--config.").split("=", 1) for word in words)


def noted(work, ratio):
    """Keeps how many times as fast as its peer bert_jax did some work, and formats that."""
    RATIOS.parent.mkdir(parents=True, exist_ok=True)
    RATIOS.write_text(json.dumps((json.loads(RATIOS.read_text()) if RATIOS.exists() else {}) | {work: ratio}))
    return f"{ratio:.2f}x"


def machine():
    return f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f} at the start\n"
