"""The `export` command: a model as a folder that Transformers loads."""

import json
from typing import Any

import numpy as np

from bert_jax.config.schema import flatten
from bert_jax.errors import UserError
from bert_jax.files import PathLike, to_path, write_whole
from bert_jax.pretrained.card import model_card
from bert_jax.pretrained.families import FAMILIES, their_tensors
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model
from bert_jax.pretrained.settings import architecture, to_settings
from bert_jax.pretrained.tensors import Tensors, to_safetensors


def export(model: PathLike | Model, out: PathLike, step: int | None = None) -> dict[str, Any]:
    """Returns the folder, its class in Transformers, and the heads of pre-training that this class has no place for."""
    folder = to_path(out)
    if folder.exists() and (not folder.is_dir() or any(not file.name.startswith(".") for file in folder.iterdir())):
        raise UserError(f"--out={out} already holds something. Name a new or an empty folder.")
    model = load_model(model, step)
    _refuse_without_counterpart(model)
    tensors, left_out = their_weights(model)
    write_whole(folder / "model.safetensors", to_safetensors(tensors))
    model.vocabulary.save(
        folder, model.trained_length, segments=model.config.block == "bert" and model.config.segments > 1
    )
    write_whole(folder / "README.md", model_card(model, folder.name, left_out))
    write_whole(folder / "config.json", json.dumps(to_settings(model), indent=2, ensure_ascii=False) + "\n")
    return {
        "out": str(folder),
        "architecture": architecture(model),
        "step": model.record.get("step"),
        "left_out": left_out,
    }


def their_weights(model: Model) -> tuple[Tensors, list[str]]:
    family, config = FAMILIES[model.family], model.config
    names, left_out = family.names(config, model.head), set()
    tensors: Tensors = {}
    for path, weight in flatten(model.params).items():
        if path == "embeddings.tokens":
            weight = weight[: model.vocab_size]
        if path == "embeddings.positions" and family.skips_positions:
            weight = np.pad(weight, ((model.vocabulary.pad + 1, 0), (0, 0)))
        if theirs := their_tensors(path, names):
            tensors |= zip(theirs, np.split(weight.T if path.endswith("kernel") else weight, len(theirs)), strict=True)
        else:
            left_out.add(path.split(".")[0])
    if config.share_layers and config.embedding_width == config.width:  # ALBERT projects even then
        tensors[f"{names['encoder.projection']}.weight"] = np.eye(config.width, dtype=np.float32)
        tensors[f"{names['encoder.projection']}.bias"] = np.zeros(config.width, np.float32)
    return tensors, sorted(left_out)


def _refuse_without_counterpart(model: Model) -> None:
    family, config, head = FAMILIES[model.family], model.config, model.head
    reasons = {
        "it has no model that only averages nearby embeddings (model.block=cbow)": config.block == "cbow",
        "its ModernBERT neither shares layers nor factorises embeddings": (
            config.block == "modern" and (config.share_layers or config.embedding_width != config.width)
        ),
        f"its {family.classes} applies only the exact GELU in its heads": config.activation not in family.activations,
        f"its {family.classes} cannot read left to right": model.causal and not family.causal_class,
        "its task heads are not those of a left-to-right model here": model.causal and head,
        "it has no head that reads standardised, frozen layers": head and head.frozen_layers,
    }
    if reason := next((reason for reason, applies in reasons.items() if applies), None):
        raise UserError(f"{model.name} has no counterpart in Transformers: {reason}. bert_jax.load_model opens it.")
