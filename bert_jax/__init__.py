"""BERT pre-training ablations. Each command of `bert-jax` is a function here; docs/python.md describes them."""

import importlib
from typing import Any

# Imported on first use, so that `--help`, `prepare` and `report` never wait for JAX.
_HOMES = {
    "Experiment": "bert_jax.sweeps.experiment",
    "Task": "bert_jax.tasks.task",
    "UserError": "bert_jax.errors",
    "config_from": "bert_jax.pretraining.start",
    "export": "bert_jax.pretrained.export",
    "fill_mask": "bert_jax.pretrained.fill_mask",
    "finetune": "bert_jax.tasks.finetune",
    "launch": "bert_jax.cli.launch",
    "load_model": "bert_jax.pretrained.load",
    "load_config": "bert_jax.config.presets",
    "predict": "bert_jax.tasks.predict",
    "prepare": "bert_jax.pretraining.inputs",
    "pretrain": "bert_jax.pretraining.job",
    "preview": "bert_jax.pretraining.inputs",
    "probe": "bert_jax.probes.run",
    "report": "bert_jax.reports.build",
    "sweep": "bert_jax.sweeps.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bert_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
