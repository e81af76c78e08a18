"""Run and sweep folders as training leaves them, with made-up numbers."""

import dataclasses
import json
import math

from bert_jax.config.schema import Config
from bert_jax.files import to_path, write_record
from bert_jax.reports.comparison import compare
from bert_jax.reports.primary import choose_primary
from bert_jax.reports.study import read_study

UNIGRAM = 6.5
TEXT = "[CLS] the ferry leaves the harbour at dawn , and reaches the outer island ##s before the fog has lifted ."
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


def task(score, metric="accuracy", collapsed=(False,), **others):
    """A task's result. A score of None is one that the model cannot have."""
    metrics = {} if score is None else {metric: score, "loss": 1 - score}
    runs = [{"seed": seed, "metrics": metrics, "collapsed": flag} for seed, flag in enumerate(collapsed)]
    return {"metric": metric, "metrics": metrics, "runs": runs, "fingerprint": "f0", "seconds": 90.0} | others


def write_run(
    folder,
    seed=0,
    metrics=None,
    *,
    settings=None,
    data=None,
    code="c0" * 16,
    state="finished",
    step=None,
    tasks=None,
    result=None,
):
    """`state` is "finished", "unfinished", or else the message of a failure. So is a task that is a string."""
    folder, metrics = to_path(folder), exam(3.0) if metrics is None else metrics
    config = dataclasses.asdict(Config(seed=seed))
    for name, value in ({"data.format": "random_pairs", "train.steps": 1000} | (settings or {})).items():
        section, field = name.split(".")
        config.get(section, {})[field] = value  # a task's settings are not in the config
    write_record(folder / "config.json", {"config": config, "data": DATA | (data or {}), "code": code})
    steps, lines = config["train"]["steps"], []
    last = step or (steps if state == "finished" else steps // 2)
    for done in range(steps // 10, last + 1, steps // 10):
        left = (1 - done / steps) ** 3
        line = counters(done) | {"train/loss": 4 + 5 * left}
        for name in {"mlm_loss", "clm_loss", "rtd_loss"} & set(metrics):
            line |= {f"tune/{name}": metrics[name] + (9 - metrics[name]) * left, "tune/unigram_loss": UNIGRAM}
        lines.append(json.dumps(line) + "\n")
    (folder / "metrics.jsonl").write_text("".join(lines))
    if state == "finished":
        record = counters(last) | {"tokens_per_second": None, "metrics": metrics}
        write_record(folder / "result.json", record | (result or {}))
    elif state != "unfinished":
        write_record(folder / "failure.json", {"error": state})
    for name, outcome in (tasks or {}).items():
        file, record = ("failure.json", {"error": outcome}) if isinstance(outcome, str) else ("result.json", outcome)
        write_record(folder / "tasks" / name / file, record)
    return folder


def write_sweep(folder, arms, *, varied=("mask.rate",), seeds=3, settings=None, rates=None, **declared):
    """`arms` maps a name to its runs, each an mlm_loss, `write_run`'s options, or None for one not started.

    Arms lie in folders arm0, arm1 and so on. Without `settings`, they get distinct mask rates if that is varied.
    """
    folder, plan = to_path(folder), []
    for index, (name, runs) in enumerate(arms.items()):
        own = {"mask.rate": round(0.15 + index / 100, 2)} if "mask.rate" in varied else {}
        own = settings[index] if settings else own
        plan.append({"name": name, "folder": f"arm{index}", "settings": own})
        plan[-1] |= {"learning_rates": rates[index]} if rates else {}
        for seed, run in enumerate(runs):
            if run is not None:
                options = run if isinstance(run, dict) else {"metrics": exam(run)}
                options = options | {"settings": own | options.get("settings", {})}
                write_run(folder / f"arm{index}" / f"seed-{seed}", seed, **options)
    record = {"name": "", "question": "Does it matter?", "command": "bert-jax sweep", "seeds": list(range(seeds))}
    write_record(folder / "sweep.json", record | {"varied": list(varied), "arms": plan} | declared)
    return folder


def full_run(random, gain, tasks, text=TEXT):
    """`write_run`'s options for a run with everything that a report can show."""
    loss, tokens = 3.6 - 8 * gain + random.gauss(0, 0.02), text.split()
    scores = {f"mlm_loss{paper}": loss + n / 9 for n, paper in enumerate(("", "_801010", "_40", "_words", "_spans"))}
    scores |= {name.replace("loss", "accuracy"): 0.75 - value / 10 for name, value in scores.items()}
    accuracy = [0.39 + gain - 0.1 / at - at / 4000 + random.gauss(0, 0.02) for at in range(1, 127)]
    targets = list(range(1, len(tokens), 5))
    samples = [{"tokens": tokens, "targets": targets, "guesses": [tokens[at - random.randrange(2)] for at in targets]}]
    positions = {"accuracy": [None, *accuracy, None], "targets": [0, *[150] * 126, 0]}
    return {
        "metrics": exam(loss) | scores,
        "tasks": {name: task(0.8 - n / 9 + gain + random.gauss(0, 0.003)) for n, name in enumerate(tasks)},
        "result": {"by_position": positions, "samples": samples, "tokens_per_second": 11_000},
    }


def compared(*folders):
    study = read_study(folders)
    return compare(study, choose_primary(study, None, None))
