"""BERT-Large: 24 layers of width 1024, on the paper's schedule."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.model.update(layers=24, width=1024)
    config.train.warmup = 0.01
    return config
