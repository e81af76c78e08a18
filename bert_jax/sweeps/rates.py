"""Picks an arm's learning rate, by trial runs that no table reports."""

import copy
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from etils import epath

from bert_jax.batches.batcher import Batcher
from bert_jax.config.resolve import parse
from bert_jax.errors import Diverged, UserError
from bert_jax.files import read_record, write_record
from bert_jax.pretraining import job
from bert_jax.training.hosts import once

TRIAL_SEED = 2**32 - 1  # the last of all, so that no later --seeds reaches it
MOST_RATES = 20
# A generator that learns less makes the detector's work easier, so rtd_loss would favour a rate that ruins it.
_LOSSES = {"mlm": "tune/mlm_loss", "clm": "tune/clm_loss", "rtd": "tune/generator_loss"}


def parse_rates(given: Sequence[Any]) -> list[float]:
    rates = sorted(parse("train.learning_rate", rate) for rate in given)
    if rates and not 2 <= len(set(rates)) == len(rates) <= MOST_RATES:
        raise UserError(f"--learning_rates takes 2 to {MOST_RATES} rates, each once, as in 3e-4,1e-3,3e-3.")
    return rates


def with_training(batcher: Batcher, **changes: Any) -> Batcher:
    other = copy.copy(batcher)
    other.config = dataclasses.replace(batcher.config, train=dataclasses.replace(batcher.config.train, **changes))
    return other


def trial_folder(arm: epath.Path, rate: float) -> epath.Path:
    return arm / "trials" / f"rate-{rate}"


def run_trial(batcher: Batcher, folder: epath.Path, label: str) -> None:
    """Leaves trial.json. Diverging is an answer here, not a failure."""
    try:
        job.run(batcher, folder, label)
    except Diverged:
        once(_end_trial, batcher, folder, has_diverged=True)
    else:
        once(_end_trial, batcher, folder, has_diverged=False)


def _end_trial(batcher: Batcher, folder: epath.Path, has_diverged: bool) -> None:
    loss = None
    if not has_diverged:
        last_line = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
        loss = last_line[_LOSSES[batcher.config.objective.token]]
    write_record(folder / "trial.json", {"rate": batcher.config.train.learning_rate, "loss": loss})
    (folder / "checkpoints").rmtree(missing_ok=True)


def read_trial(folder: epath.Path) -> dict[str, Any] | None:
    return read_record(folder / "trial.json") if (folder / "trial.json").exists() else None


def rate_in_use(arm: epath.Path) -> float | None:
    path = next(iter(arm.glob("seed-*/config.json")), None) if arm.exists() else None
    return read_record(path)["config"]["train"]["learning_rate"] if path else None


def read_pick(arm: epath.Path, rates: Sequence[float]) -> dict[str, Any] | None:
    """None until every trial is in. The rate "chosen" is None if they all diverged."""
    tried = [trial for rate in rates if (trial := read_trial(trial_folder(arm, rate)))]
    if not rates or len(tried) < len(rates):
        return None
    _, chosen = min(((x["loss"], x["rate"]) for x in tried if x["loss"] is not None), default=(None, None))
    if (used := rate_in_use(arm)) not in (None, chosen):
        raise UserError(
            f"These --learning_rates pick {chosen} for {arm}, whose runs have used {used}. "
            f"Delete {arm}/seed-* to train them again, or give the earlier list."
        )
    return {"chosen": chosen, "tried": tried}
