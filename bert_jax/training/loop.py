"""The one training loop."""

import math
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import grain
import jax
import numpy as np
from etils import epath

from bert_jax.config.schema import TrainConfig
from bert_jax.console import progress
from bert_jax.errors import Diverged, Stopped
from bert_jax.signals import handling
from bert_jax.training.checkpoints import Checkpoints
from bert_jax.training.devices import spread
from bert_jax.training.hosts import is_alone, is_preempted, once, total
from bert_jax.training.journal import Journal, Logs
from bert_jax.training.optimizers import Hyper, learning_rates
from bert_jax.training.step import Batch, State, Totals, gathered, initializer, means, updater

# The host queues this many steps ahead. The devices never wait for it, yet a signal is answered in a few steps.
_STEPS_AHEAD = 3


@dataclass(frozen=True)
class Job:
    """All that the loop knows of a job."""

    network: nn.Module  # as step.py describes
    loss_scales: dict[str, float]  # the terms to train, and the factor on each one's mean loss
    batch: Callable[[int], Batch]  # a pure function of the step, for this host's rows
    count: Callable[[Batch], dict[str, float]]  # what those rows add to the run's counters; "tokens" among them
    evaluate: Callable[[Any], dict[str, float]]  # of the weights
    evaluate_every: int
    start: dict[str, Any] = field(default_factory=dict)  # weights to begin with; the others are drawn afresh
    evaluate_start: Callable[[Any], dict[str, float]] | None = None  # logged as step 0
    saves_last_step: bool = True


def train(job: Job, settings: TrainConfig, seed: int, workdir: epath.Path, label: str) -> tuple[Any, Journal]:
    """Trains to the last step, from the newest checkpoint in `workdir` if there is one. Returns the weights."""
    clip_norm = settings.clip_norm or math.inf
    hyper = Hyper(0.0, settings.weight_decay, settings.beta2, clip_norm, job.loss_scales, settings.layer_decay)
    rates, example, logs = learning_rates(settings), spread(job.batch(0)), Logs(workdir)
    program = job.network, settings.optimizer, settings.shard_weights
    beginning = np.uint32(seed), example, hyper, job.start
    initialize = initializer(*program).lower(*beginning).compile()
    shapes = initialize.out_info
    update = updater(*program, settings.micro_batches).lower(shapes, example, hyper).compile()

    def advance(state: State, batch: Batch, step: int) -> tuple:
        return update(state, spread(batch), hyper._replace(learning_rate=float(rates[step])))

    def weights(state: State) -> Any:
        return gathered(state["params"]) if settings.shard_weights else state["params"]

    with _noting_signals() as signals, closing(Checkpoints(workdir, settings.keep_checkpoints)) as checkpoints:
        state, journal = checkpoints.restore(shapes) or (initialize(*beginning), Journal())
        if job.evaluate_start and not journal.lines:
            journal.count(dict.fromkeys([*job.count(job.batch(0)), "seconds"], 0))
            journal.log(job.evaluate_start(weights(state)))
        once(checkpoints.check_room, shapes, math.ceil((settings.steps - journal.step) / settings.checkpoint_every))
        bar = progress(label, total=settings.steps, initial=journal.step, unit="step", smoothing=0.05)
        with bar, closing(_prefetched(job, journal.step, settings.steps)) as batches, logs.written_at_exit(journal):
            is_stopping = False
            while journal.step < settings.steps and not is_stopping:
                periods = settings.log_every, job.evaluate_every, settings.checkpoint_every
                log_at, evaluate_at, save_at = (min(settings.steps, (journal.step // n + 1) * n) for n in periods)
                state, norm = _run(advance, state, batches, journal, min(log_at, evaluate_at, save_at), signals, bar)

                if journal.step in (log_at, evaluate_at):
                    scores = means(journal.unlogged)
                    scores["loss"] = sum(k * scores.get(f"{term}_loss", 0) for term, k in job.loss_scales.items())
                    line = {"learning_rate": float(rates[journal.step - 1]), "gradient_norm": norm}
                    line |= {f"train/{name}": score for name, score in scores.items()}
                    journal.log(line | (job.evaluate(weights(state)) if journal.step == evaluate_at else {}))
                    speed = journal.counts["tokens"] / journal.counts["seconds"]
                    bar.set_postfix_str(f"loss {scores['loss']:.3f}, {speed:,.0f} tokens/s", refresh=False)
                    logs.write(journal)
                is_stopping = bool(signals)
                if is_stopping or (journal.step == save_at and (job.saves_last_step or save_at < settings.steps)):
                    checkpoints.save(state, journal)
    if signals:
        raise Stopped(f"Saved step {journal.step} of {workdir}, and stopped. The same command resumes.", signals[0])
    return weights(state), journal


def _run(
    advance: Callable, state: State, batches: Iterator, journal: Journal, until: int, signals: list[int], bar: Any
) -> tuple[State, float]:
    """Takes steps up to `until` or a signal, and only then reads their scores back. Returns the last gradient norm."""
    first, began = journal.step, time.perf_counter()
    sums: list[Totals] = []
    norms: list[Any] = []
    counted: Counter[str] = Counter()
    while journal.step < until and not (signals and norms):
        asked = time.perf_counter()
        batch, counts = next(batches)
        journal.count({"input_seconds": time.perf_counter() - asked})
        counted.update(counts)
        state, step_sums, norm = advance(state, batch, journal.step)
        sums.append(step_sums)
        norms.append(norm)
        journal.step += 1
        if len(norms) > _STEPS_AHEAD:
            norms[-1 - _STEPS_AHEAD].block_until_ready()
        if is_preempted():
            signals.append(signal.SIGTERM)
        bar.update()
    sums, norms = jax.tree.map(float, jax.device_get((sums, norms)))
    journal.count(total(dict(counted)) | {"seconds": time.perf_counter() - began})
    journal.unlogged += sums
    for step, scores in enumerate(zip(sums, norms, strict=True), first + 1):
        if not all(map(math.isfinite, jax.tree.leaves(scores))):
            raise Diverged(
                f"The loss or its gradient is not a number at step {step}. Earlier checkpoints are kept. "
                "Try a lower train.learning_rate, in a new --workdir."
            )
    return state, norms[-1]


def _prefetched(job: Job, start: int, stop: int) -> Any:
    """Batches with their counts, built ahead by threads. Being pure, they come out the same from any thread."""

    def build(step: int) -> tuple[Batch, dict[str, float]]:
        batch = job.batch(step)
        return batch, job.count(batch)

    options = grain.ReadOptions(num_threads=2, prefetch_buffer_size=8)
    return iter(grain.MapDataset.range(start, stop).map(build).to_iter_dataset(options))


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Notes SIGTERM or Ctrl-C, so that the loop can save first. A second Ctrl-C stops at once."""
    noted: list[int] = []

    def note(number: int, _: Any) -> None:
        if noted and number == signal.SIGINT:
            raise KeyboardInterrupt
        noted.append(number)

    def pass_on(*_: Any) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(signal.SIGTERM)

    # Several hosts must agree on the step to save, so there SIGTERM is JAX's to note.
    with handling({signal.SIGINT: note, signal.SIGTERM: note} if is_alone() else {signal.SIGINT: pass_on}):
        yield noted
