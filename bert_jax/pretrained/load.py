"""Finds what a `--model` names: a run, one of its checkpoints or seeds, a Hugging Face folder or a hub model."""

import dataclasses
import json
import os
from typing import Any

from etils import epath

from bert_jax.config.schema import Config, frozen, nest
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.files import PathLike, is_local, read_record, to_path
from bert_jax.objectives.task import Head
from bert_jax.pretrained.families import nearest_family
from bert_jax.pretrained.model import Model
from bert_jax.pretrained.published import load_published
from bert_jax.pretrained.tensors import read_safetensors
from bert_jax.text.hub import find_file
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.training.devices import set_up_jax

TUNED_WEIGHTS = "weights.safetensors"


def load_model(name: PathLike | Model, step: int | None = None, cache_dir: PathLike | None = None) -> Model:
    """`step` picks one of a pre-training run's kept checkpoints, as the name RUN/checkpoints/STEP does."""
    set_up_jax(cache_dir)
    if isinstance(name, Model):
        return name
    name, folder = os.fspath(name), to_path(name)
    run = folder.parent.parent
    if folder.parent.name == "checkpoints" and folder.name.isdigit() and (run / "config.json").exists():
        if step not in (None, int(folder.name)):
            raise UserError(f"--model={name} names one step, and --step={step} another. Give only one of them.")
        return _pretrained(name, run, int(folder.name))
    if (folder / "sweep.json").exists():
        raise UserError(f"--model: {name} is a sweep. Name one of its runs, as in {name}/ARM/seed-0.")
    if (folder.parent / "sweep.json").exists() and (folder / "seed-0").exists():
        raise UserError(f"--model: {name} is an arm of a sweep. Name one of its runs, as in {name}/seed-0.")
    if is_local(name) and os.path.isfile(folder):
        raise UserError(f"--model: {name} is a file. Name the folder that holds it and config.json.")
    is_seed = (folder / TUNED_WEIGHTS).exists()
    settings = _settings(os.fspath(folder.parent) if is_seed else name)
    is_run = {"version", "config"} <= settings.keys()
    if is_run and "head" not in settings:
        return _pretrained(name, folder, step)
    if step is not None:
        raise UserError(f"--step is for pre-training runs, and {name} is not one.")
    if not is_run:
        return load_published(name, settings)
    return _fine_tuned(name, folder if is_seed else folder / f"seed-{settings['config']['seed']}")


def _settings(name: str) -> dict[str, Any]:
    if not (path := find_file(name, "config.json")):
        raise UserError(f"--model: {name} has no config.json. Name a run, a Hugging Face folder or a hub model.")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"--model: {path} is not a JSON object ({error}). Fetch or save it again.") from error


def _config(record: dict[str, Any]) -> Config:
    """Without kernels, for a model must run on any device, whichever trained it."""
    config = frozen(record["config"])
    return dataclasses.replace(config, model=dataclasses.replace(config.model, kernels=False))


def _pretrained(name: str, run: epath.Path, step: int | None) -> Model:
    from bert_jax.training.checkpoints import kept_steps, read_params  # Orbax takes a second to import

    record, kept = read_record(run / "config.json"), kept_steps(run)
    config, tokenizer = _config(record), os.fspath(run / "tokenizer")
    if not kept:
        raise UserError(f"--model: {run} has no checkpoint yet. Let it train, or resume it.")
    if step is None and (step := kept[-1]) < config.train.steps:
        say(f"{run} is unfinished. Using step {step:,} of {config.train.steps:,}.")
    if step not in kept:
        raise UserError(
            f"{run} has no checkpoint of step {step}. It has: {', '.join(map(str, kept))}. "
            "A run keeps every one with train.keep_checkpoints=0."
        )
    is_examined = step == config.train.steps and (run / "result.json").exists()
    record |= {"step": step, "metrics": read_record(run / "result.json")["metrics"] if is_examined else {}}
    family = nearest_family(config.model, config.objective.token, record.get("start", {}).get("family"))
    params, vocabulary = read_params(run / "checkpoints" / str(step)), load_vocabulary(tokenizer, "--model")
    usage = {"trained_length": max(config.data.length, record.get("start", {}).get("trained_length", 0))}
    causal = config.objective.token == "clm"
    return Model(
        name, family, config.model, vocabulary, tokenizer, vocabulary.size, params, causal, None, record, usage
    )


def _fine_tuned(name: str, seed: epath.Path) -> Model:
    record = read_record(seed.parent / "config.json")
    if not (seed / "result.json").exists():
        raise UserError(f"--model: {seed} has not finished. Run its `finetune` command again.")
    record |= read_record(seed / "result.json")
    head = Head(**record["head"] | {key: tuple(record["head"][key]) for key in ("labels", "frozen_layers")})
    try:
        params = nest(read_safetensors(seed / TUNED_WEIGHTS))
    except Exception as error:  # safetensors' own
        raise UserError(f"--model: {seed / TUNED_WEIGHTS} cannot be read ({error}). Fine-tune it again.") from error
    config, tokenizer = _config(record), os.fspath(seed.parent / "tokenizer")
    usage = {"trained_length": max(config.data.length, record["start"]["trained_length"]), "length": config.data.length}
    usage |= {"pairs": record["task"]["pairs"], "threshold": record["threshold"]}
    family, size, causal = (record["start"][key] for key in ("family", "vocab_size", "causal"))
    vocabulary = load_vocabulary(tokenizer, "--model")
    return Model(name, family, config.model, vocabulary, tokenizer, size, params, causal, head, record, usage)
