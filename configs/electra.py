"""ELECTRA (Clark et al. 2020): tell which tokens a small generator has replaced. No NSP, and no random tokens."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.update(token="rtd", sentence="none", generator_size=1 / 3 if size == "base" else 0.25)
    config.mask.shares = "85/0/15"
    return config
