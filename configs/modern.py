"""The fast road."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.sentence = "none"
    config.model.update(block="modern", dropout=0.0, attention_dropout=0.0, init_std=0.0)
    config.train.update(optimizer="muon", learning_rate=8e-3, beta2=0.98)
    return config
