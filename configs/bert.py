"""BERT (Devlin et al. 2019) with the habits of its own code, which a bare size leaves out."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.data.short_rows = 0.1
    config.mask.copies = 10
    config.train.update(optimizer="bert_adam", beta2=0.999)
    return config
