"""Does a plan's runs in this process, one after another, so that they share compiled programs."""

import dataclasses
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from etils import epath

from bert_jax.batches.batcher import Batcher
from bert_jax.config.schema import Config, differences
from bert_jax.errors import DiskFull, Diverged
from bert_jax.files import read_record, write_record, write_whole
from bert_jax.pretrained.load import load_model
from bert_jax.pretraining import job
from bert_jax.pretraining.folder import finished_result
from bert_jax.pretraining.inputs import realised_rates
from bert_jax.sweeps import rates
from bert_jax.sweeps.plan import Member, make_plan, step_flops
from bert_jax.sweeps.request import Request
from bert_jax.sweeps.state import Key, Run, State
from bert_jax.training.hosts import is_alone, is_on_every_host, once
from bert_jax.training.workdir import recording_failure

PRETRAINING = "pre-training"
_SMALL_ACTIVATIONS = 256 * 128 * 4 * 512  # rows x tokens x layers x width, as in the size `small`


class Worker:
    def __init__(self, request: Request) -> None:
        self.plan = make_plan(request)
        self.checked: set[epath.Path] = set()  # folders that are known to hold this plan's runs

    def state(self) -> State:
        """Read from the folder. Refuses one that holds other runs or tasks."""
        plan, numbers = self.plan, range(len(self.plan.trainings))
        picks: dict[str, dict[str, Any]] = {}
        for training in plan.trainings:
            if pick := rates.read_pick(training.members[0].folder, plan.rates):
                picks |= {member.name: {"learning_rates": pick} for member in training.members}
        return State(
            plan.record | {"arms": [arm | picks.get(arm["name"], {}) for arm in plan.record["arms"]]},
            [self._look(Key(number, rates.TRIAL_SEED, rate)) for number in numbers for rate in plan.rates],
            [self._look(Key(number, seed)) for seed in plan.seeds for number in numbers],
            plan.notices,
            all(_activations(training.batcher.config) <= _SMALL_ACTIVATIONS for training in plan.trainings),
        )

    def costs(self) -> list[dict[str, Any]]:
        """Of one run of each training, with how it differs from the baseline. Tokens are estimated from a sample."""
        batchers, costs = [training.batcher for training in self.plan.trainings], []
        for batcher in batchers:
            config, steps = batcher.config, batcher.config.train.steps
            tokens = steps * config.train.batch_size * config.data.length * (1 - realised_rates(batcher)["padding"])
            found = differences(dataclasses.asdict(batchers[0].config), dataclasses.asdict(config))
            changes = {name: own for name, (_, own) in found.items()}
            if batcher.store.fingerprint != batchers[0].store.fingerprint:
                changes |= {"data.source": config.data.source, "data.tokenizer": config.data.tokenizer}
            flops = steps * step_flops(batcher)
            costs.append({"differences": changes, "steps": steps, "tokens": round(tokens), "flops": flops})
        return costs

    def do(self, key: Key, label: str) -> Run:
        """What is left of a run. A failure spares whatever does not depend on it."""
        failures: list[str] = []
        members = self.plan.trainings[key.training].members
        home = _folder(key, members[0])
        with _noting_failure(failures, PRETRAINING):
            if key.trial_rate:
                rates.run_trial(self._batcher(key, key.trial_rate), home, label)
            else:
                self._pretrain(key, label)
        for other in [] if key.trial_rate else members[1:]:
            once(_copy_records, home, _folder(key, other))
        model = functools.cache(lambda: load_model(home))
        for member in [] if failures or key.trial_rate else members:
            folder = _folder(key, member)
            for column in member.columns:
                what = column.name if len(members) == 1 else f"{column.name} ({member.name})"
                if once(column.score, folder) is None:
                    with _noting_failure(failures, what), recording_failure(column.folder(folder)):
                        column.run(model(), folder, key.seed, label)
        return dataclasses.replace(once(self._look, key), failures=failures)

    def _pretrain(self, key: Key, label: str) -> None:
        first = self.plan.trainings[key.training].members[0]
        rate = (once(rates.read_pick, first.folder, self.plan.rates) or {}).get("chosen")
        if self.plan.rates and not rate:
            with recording_failure(_folder(key, first)):
                raise Diverged(f"No learning rate was picked: see {first.folder}/trials. Lower ones may help.")
        if not once(self._is_trained, key, first):
            job.run(self._batcher(key, rate), _folder(key, first), label)

    def note_crash(self, key: Key, error: str) -> Run:
        """For a run whose process ended before it could say so itself."""
        members = self.plan.trainings[key.training].members
        folders = [_folder(key, member) for member in members]
        if not self._is_trained(key, members[0]):
            unfinished = folders[:1] if key.trial_rate else folders
        else:
            columns = [(x, folder) for member, folder in zip(members, folders, strict=True) for x in member.columns]
            unfinished = [column.folder(folder) for column, folder in columns if column.score(folder) is None][:1]
        for folder in unfinished:
            write_record(folder / "failure.json", {"error": error})
        return dataclasses.replace(self._look(key), failures=[error])

    def _batcher(self, key: Key, rate: float | None) -> Batcher:
        batcher = self.plan.trainings[key.training].batcher.with_seed(key.seed)
        return rates.with_training(batcher, learning_rate=rate) if rate else batcher

    def _is_trained(self, key: Key, member: Member) -> bool:
        folder = _folder(key, member)
        if folder not in self.checked and (folder / "config.json").exists():
            rate = (key.trial_rate or rates.rate_in_use(member.folder)) if self.plan.rates else None
            finished_result(folder, self._batcher(key, rate))
            self.checked.add(folder)
        return (folder / ("trial.json" if key.trial_rate else "result.json")).exists()

    def _look(self, key: Key) -> Run:
        members = self.plan.trainings[key.training].members[: 1 if key.trial_rate else None]
        to_do, scores = [], {}
        for member in members:
            folder = _folder(key, member)
            if not self._is_trained(key, member):
                step = PRETRAINING if member is members[0] or PRETRAINING in to_do else "copying its records"
                to_do += [step, *(column.name for column in member.columns if not key.trial_rate)]
            elif key.trial_rate:
                scores[member.name] = {"tuning loss": read_record(folder / "trial.json")["loss"]}
            else:
                scores[member.name] = {"training loss": read_record(folder / "result.json")["training_loss"]}
                for column in member.columns:
                    score = column.score(folder)
                    to_do += [column.name] * (score is None)
                    scores[member.name] |= score or {}
        names = [member.name for member in members]
        return Run(key, names, str(_folder(key, members[0])), list(dict.fromkeys(to_do)), scores)


def _folder(key: Key, member: Member) -> epath.Path:
    return rates.trial_folder(member.folder, key.trial_rate) if key.trial_rate else member.folder / f"seed-{key.seed}"


def _activations(config: Config) -> int:
    rows = config.train.batch_size // config.train.micro_batches
    return rows * config.data.length * config.model.layers * config.model.width


def _copy_records(run: epath.Path, other: epath.Path) -> None:
    """Gives an arm that shares a run all that a report reads. The result goes last, for it marks the run as done."""
    if not (other / "result.json").exists():
        (other / "failure.json").unlink(missing_ok=True)
        for name in ("config.json", "metrics.jsonl", "failure.json", "result.json"):
            if (run / name).exists():
                write_whole(other / name, (run / name).read_bytes())


@contextmanager
def _noting_failure(failures: list[str], what: str) -> Iterator[None]:
    try:
        yield
    except (DiskFull, OSError):
        raise  # it would fail every later run too
    except Exception as error:
        if not is_alone() and not is_on_every_host(error):
            raise  # this host would go on to the next run, and the others wait for it in this one for ever
        failures.append(f"{what} failed: {error}")
