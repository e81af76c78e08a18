"""The `pretrain` command: hands batches and a loss to the loop, then sets the exam."""

import dataclasses
import math
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from bert_jax.batches.batcher import Batch, Batcher, target_weights
from bert_jax.config.resolve import resolve
from bert_jax.config.schema import nest
from bert_jax.console import say
from bert_jax.errors import Diverged
from bert_jax.files import PathLike, to_path, write_record
from bert_jax.pretrained.model import Model
from bert_jax.pretraining.cost import flops_per_row
from bert_jax.pretraining.exam import Exam
from bert_jax.pretraining.folder import finished_result, record_start
from bert_jax.pretraining.inputs import notices, prepare_together, realised_rates, training_batcher
from bert_jax.pretraining.network import make_network
from bert_jax.pretraining.start import load_start, starting_weights
from bert_jax.text.sources import require_outside
from bert_jax.training.devices import for_these_devices, set_up_jax
from bert_jax.training.hosts import once, own_rows
from bert_jax.training.loop import Job, train
from bert_jax.training.workdir import exclusive, recording_failure, require_folder


def pretrain(config: ConfigDict, workdir: PathLike, cache_dir: PathLike | None = None) -> dict[str, Any]:
    """Trains one run, or resumes it, and returns what its result.json holds."""
    require_folder(to_path(workdir))
    require_outside(config.data.source, to_path(workdir))
    set_up_jax(cache_dir)
    resolved = for_these_devices(resolve(config))
    batcher = training_batcher(resolved, prepare_together(resolved.data, cache_dir))
    for notice in notices(batcher):
        say(notice)
    return run(batcher, to_path(workdir), "training")


def run(batcher: Batcher, workdir: epath.Path, label: str) -> dict[str, Any]:
    if result := once(finished_result, workdir, batcher):
        say(f"{workdir} has already finished.")
        return result
    start = load_start(batcher)
    with exclusive(workdir):
        once(record_start, workdir, batcher, start)
        with recording_failure(workdir):
            result = _train_and_examine(batcher, start, workdir, label)
        once(write_record, workdir / "result.json", result)  # last, for it marks the run as done
    return result


def _train_and_examine(batcher: Batcher, start: Model | None, workdir: epath.Path, label: str) -> dict[str, Any]:
    store, config, own = batcher.store, batcher.config, own_rows(batcher.config.train.batch_size)
    rows = own.stop - own.start
    network = make_network(config, store.vocabulary.size)
    exam = Exam(config, store, network)
    cost = {"flops": rows * flops_per_row(config, store.vocabulary.size), "epochs": rows / batcher.format.rows}

    def count(batch: Batch) -> dict[str, float]:
        return {"tokens": int(np.count_nonzero(batch["texts"])), "targets": int(target_weights(batch).sum()), **cost}

    terms = [name.removesuffix("_weights") for name in batcher.training_batch(0) if name.endswith("_weights")]
    scales = {term: config.objective.rtd_weight if term == "rtd" else 1.0 for term in terms}
    every = config.exam.every or math.ceil(config.train.steps / 10)
    job = Job(network, scales, lambda step: batcher.training_batch(step, own), count, exam.tuning_scores, every)
    if start:
        weights = starting_weights(start, network, batcher.training_batch(0))
        job = dataclasses.replace(job, start=weights, evaluate_start=exam.starting_scores)
    params, journal = train(job, config.train, config.seed, workdir, label)

    results = exam.results(params)
    if not all(map(math.isfinite, results["metrics"].values())):
        raise Diverged("The final model's exam loss is not a number. Try a lower train.learning_rate.")
    return {
        "step": journal.step,
        **journal.counts,
        "tokens_per_second": journal.counts["tokens"] / journal.counts["seconds"],
        "training_loss": journal.lines[-1]["train/loss"],
        "rates": realised_rates(batcher),
        **({"metrics_before": nest(journal.lines[0], "/").get("before", {})} if start else {}),
        **results,
    }
