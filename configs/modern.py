"""The fast road: ModernBERT's block and Muon, tuned to learn from few tokens. docs/performance.md has the figures."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.sentence = "none"
    config.mask.update(rate=0.3, shares="100/0/0")
    config.model.update(block="modern", init_std=0.0, dropout=0.0, attention_dropout=0.0)
    config.train.update(optimizer="muon", beta2=0.98, schedule="wsd", warmup=0.03, decay=0.5)
    config.train.learning_rate *= 4
    return config
