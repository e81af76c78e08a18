"""BERT-Small: 4 layers of width 512."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.model.update(layers=4, width=512)
    config.train.update(steps=100_000, learning_rate=5e-4, warmup=0.05, beta2=0.98)
    return config
