"""RoBERTa (Liu et al. 2019): running text without NSP, dynamic masks, a quicker second moment and no clipping."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.sentence = "none"
    config.data.format = "full_sentences"
    config.train.update(beta2=0.98, clip_norm=0.0)
    return config
