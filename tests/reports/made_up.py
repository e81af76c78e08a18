"""Run and sweep folders as training leaves them, with made-up numbers."""

import dataclasses
import json
import math

from bert_jax.config.schema import Config
from bert_jax.files import to_path, write_record

UNIGRAM = 6.5
DATA = {
    "fingerprint": "aa" * 16,
    "vocabulary": "bb" * 16,
    "vocab_size": 8192,
    "synthetic": False,
    "tokens": 2_000_000,
    "rows_per_epoch": 16_000,
    "skipped_tokens": 0,
}


def counters(step):
    tokens = step * 4000
    cost = {"tokens": tokens, "targets": step * 600, "flops": tokens * 9e6, "epochs": tokens / 2e6}
    return {"step": step, **cost, "seconds": step * 0.36}


def exam(mlm_loss, **others):
    return {"mlm_loss": mlm_loss, "unigram_loss": UNIGRAM, "uniform_loss": math.log(8192), **others}


def write_run(folder, seed=0, metrics=None, *, settings=None, data=None, code="c0" * 16, state="finished", step=None):
    """`state` is "finished", "unfinished", or else the message of a failure."""
    folder, metrics = to_path(folder), exam(3.0) if metrics is None else metrics
    config = dataclasses.asdict(Config(seed=seed))
    for name, value in ({"data.format": "random_pairs", "train.steps": 1000} | (settings or {})).items():
        section, field = name.split(".")
        config[section][field] = value
    write_record(folder / "config.json", {"config": config, "data": DATA | (data or {}), "code": code})
    steps, lines = config["train"]["steps"], []
    last = step or (steps if state == "finished" else steps // 2)
    for done in range(0, last + 1, steps // 10):
        left = (1 - done / steps) ** 3
        line = counters(done) | ({"train/loss": 4 + 5 * left} if done else {})
        for name in {"mlm_loss", "clm_loss", "rtd_loss"} & set(metrics):
            line |= {f"tune/{name}": metrics[name] + (9 - metrics[name]) * left, "tune/unigram_loss": UNIGRAM}
        lines.append(json.dumps(line) + "\n")
    (folder / "metrics.jsonl").write_text("".join(lines))
    if state == "finished":
        write_record(folder / "result.json", counters(last) | {"tokens_per_second": None, "metrics": metrics})
    elif state != "unfinished":
        write_record(folder / "failure.json", {"error": state})
    return folder


def write_sweep(folder, arms, *, varied=("mask.rate",), seeds=3, question="Does it matter?", command="bert-jax sweep"):
    """`arms` maps a name to its runs, each an mlm_loss, `write_run`'s options, or None for one not started.

    Arms get distinct mask rates, where that is varied, and lie in folders arm0, arm1 and so on.
    """
    folder, plan = to_path(folder), []
    for index, (name, runs) in enumerate(arms.items()):
        settings = {"mask.rate": round(0.15 + index / 100, 2)} if "mask.rate" in varied else {}
        plan.append({"name": name, "folder": f"arm{index}", "settings": settings})
        for seed, run in enumerate(runs):
            if run is not None:
                options = run if isinstance(run, dict) else {"metrics": exam(run)}
                options = options | {"settings": settings | options.get("settings", {})}
                write_run(folder / f"arm{index}" / f"seed-{seed}", seed, **options)
    record = {"name": "", "question": question, "command": command, "seeds": list(range(seeds))}
    write_record(folder / "sweep.json", record | {"varied": list(varied), "arms": plan})
    return folder
