"""The `sweep` command: every arm with every seed, in one process so that they share compiled programs."""

import dataclasses
import hashlib
import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from bert_jax.batches.batcher import Batcher
from bert_jax.config.presets import Source
from bert_jax.config.schema import differences
from bert_jax.console import say
from bert_jax.errors import DiskFull, UserError
from bert_jax.files import PathLike, read_record, to_path, write_record
from bert_jax.pretraining import job
from bert_jax.pretraining.folder import finished_result
from bert_jax.pretraining.inputs import notices, training_batcher
from bert_jax.reports.build import Report, report
from bert_jax.sweeps.experiment import MOST_RUNS, Arm, Experiment, Settings, load_experiment, plan_arms
from bert_jax.text.prepare import prepare_store
from bert_jax.training.devices import for_these_devices, set_up_jax
from bert_jax.training.workdir import require_folder


def sweep(
    workdir: PathLike,
    experiment: PathLike | Experiment | None = None,
    config: Source | None = None,
    settings: Settings | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | None = None,
    cache_dir: PathLike | None = None,
) -> Report:
    """Runs what is not finished yet, then reports. A run that fails is shown in the report, and spares the rest."""
    settings, vary, folder = settings or {}, vary or {}, to_path(workdir)
    if experiment is None:
        plan = Experiment(f"Does {' or '.join(vary)} matter?", {})
    else:
        plan = experiment if isinstance(experiment, Experiment) else load_experiment(os.fspath(experiment))
    arms = plan_arms(plan, config or plan.config, settings, vary)
    seeds = plan.seeds if seeds is None else seeds
    if not 0 < seeds * len(arms) <= MOST_RUNS:
        raise UserError(f"--seeds={seeds} with {len(arms)} arms must give between 1 and {MOST_RUNS:,} runs.")
    require_folder(folder)
    set_up_jax(cache_dir)
    arms = [arm._replace(config=for_these_devices(arm.config)) for arm in arms]

    batchers = _batchers(arms, cache_dir)
    first_seed, names = arms[0].config.seed, _folder_names(arms)
    runs = [
        (f"{arm.name}, seed {seed}", batcher.with_seed(seed), folder / name / f"seed-{seed}")
        for seed in range(first_seed, first_seed + seeds)  # seed by seed, so that a partial sweep can be compared
        for arm, batcher, name in zip(arms, batchers, names, strict=True)
    ]
    waiting = [(label, batcher, path) for label, batcher, path in runs if not finished_result(path, batcher)]
    record = {
        "name": experiment if isinstance(experiment, str) else "",
        "question": plan.question,
        "command": _command(workdir, experiment, config, settings, vary, seeds),
        "seeds": list(range(first_seed, first_seed + seeds)),
        "varied": _varied(arms),
        "arms": [{"name": a.name, "folder": f, "settings": a.settings} for a, f in zip(arms, names, strict=True)],
    }
    _record_plan(folder, record)

    if len(waiting) < len(runs):
        say(f"{len(runs) - len(waiting)} of {len(runs)} runs have already finished.")
    for number, (label, batcher, path) in enumerate(waiting, 1 + len(runs) - len(waiting)):
        label = f"[{number}/{len(runs)}] {label}"
        try:
            result = job.run(batcher, path, label)
        except (DiskFull, OSError):
            raise  # it would fail every later run too
        except Exception as error:
            say(f"{label} failed: {error}")
        else:
            say(f"{label}: training loss {result['training_loss']:.3f}, {result['tokens_per_second']:,.0f} tokens/s")
    return report(folder)


def _batchers(arms: list[Arm], cache_dir: PathLike | None) -> list[Batcher]:
    """Prepares each distinct text once, and refuses two arms that would be the same run."""
    texts = [dataclasses.replace(arm.config.data, length=0, format="", short_rows=0) for arm in arms]
    stores = {text: prepare_store(text, cache_dir) for text in dict.fromkeys(texts)}
    batchers = [training_batcher(arm.config, stores[text]) for arm, text in zip(arms, texts, strict=True)]
    seen: dict[tuple, str] = {}
    for arm, batcher in zip(arms, batchers, strict=True):
        config, hint = dataclasses.asdict(batcher.config), ""
        if batcher.config.mask.copies * batcher.format.rows >= batcher.config.train.steps * arm.config.train.batch_size:
            config["mask"]["copies"], hint = 0, " Static masks differ only after as many epochs as there are copies."
        identity = batcher.store.fingerprint, *differences({}, config).items()
        if identity in seen:
            raise UserError(
                f"Arms '{seen[identity]}' and '{arm.name}' would be the same run. Drop or change one.{hint}"
            )
        seen[identity] = arm.name
    for notice in dict.fromkeys(itertools.chain.from_iterable(map(notices, batchers))):
        say(notice)
    return batchers


def _varied(arms: list[Arm]) -> list[str]:
    """The settings that the arms name, and those that follow from them, such as the format from the sentence loss."""
    baseline = dataclasses.asdict(arms[0].config)
    derived = [differences(baseline, dataclasses.asdict(arm.config)) for arm in arms]
    return list(dict.fromkeys(itertools.chain(*(arm.settings for arm in arms), *derived)))


def _folder_names(arms: list[Arm]) -> list[str]:
    """Safe on any file system, and distinct even on one that ignores case."""
    names: dict[str, None] = {}
    for arm in arms:
        name = re.sub(r"[^\w.=]+", "-", arm.name.lower()).strip("-.")
        if not name or name in names or len(name) > 60:
            name = f"{name[:50]}-{hashlib.sha256(arm.name.encode()).hexdigest()[:8]}".lstrip("-")
        names[name] = None
    return list(names)


def _record_plan(folder: epath.Path, record: dict[str, Any]) -> None:
    """A sweep may gain arms and seeds. It never loses any, for their runs would vanish from its report."""
    if (folder / "config.json").exists():
        raise UserError(f"{folder} holds a single run or a model, not a sweep. Use another --workdir.")
    if (folder / "sweep.json").exists():
        held = read_record(folder / "sweep.json")
        kept = {arm["folder"] for arm in record["arms"]}
        if lost := [arm["name"] for arm in held["arms"] if arm["folder"] not in kept]:
            raise UserError(f"{folder} holds another sweep, with the arm '{lost[0]}'. Use another --workdir.")
        record = record | {"seeds": sorted({*held["seeds"], *record["seeds"]})}
    write_record(folder / "sweep.json", record)


def _command(
    workdir: PathLike, experiment: Any, config: Any, settings: Settings, vary: Mapping[str, Sequence[Any]], seeds: int
) -> str:
    """The command line for this sweep. There is none if it was built from Python objects."""
    if isinstance(experiment, Experiment) or isinstance(config, ConfigDict):
        return ""
    flags = [("experiment", experiment), ("config", config), *((f"config.{k}", v) for k, v in settings.items())]
    flags += [("vary", f"{name}={','.join(map(str, values))}") for name, values in vary.items()]
    flags += [("seeds", seeds), ("workdir", workdir)]
    return shlex.join(["bert-jax", "sweep", *(f"--{name}={value}" for name, value in flags if value is not None)])
