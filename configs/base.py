"""BERT-Base: 12 layers of width 768, on the paper's schedule."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.train.warmup = 0.01
    return config
