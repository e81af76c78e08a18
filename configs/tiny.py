"""BERT-Tiny: 2 layers of width 128. Fit for a laptop."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.model.update(layers=2, width=128)
    config.train.update(steps=20_000, batch_size=64, learning_rate=1e-3, beta2=0.98)
    return config
