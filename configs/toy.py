"""Two narrow layers on short rows. With large initial weights and no dropout, it learns a toy corpus in seconds."""

from bert_jax.config.presets import default_config


def get_config():
    config = default_config()
    config.data.update(length=32, vocab_size=512)
    config.model.update(layers=2, width=64, heads=4, feed_forward=128, init_std=0.1, dropout=0.0, attention_dropout=0.0)
    config.mask.rate = 0.2
    config.train.update(epochs=300, steps=1500)  # whichever ends first
    config.train.update(batch_size=32, learning_rate=2e-3, beta2=0.98, log_every=50, checkpoint_every=5000)
    return config
