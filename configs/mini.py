"""BERT-Mini: 4 layers of width 256."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.model.update(layers=4, width=256)
    config.train.update(steps=20_000, batch_size=128, learning_rate=1e-3, beta2=0.98)
    return config
