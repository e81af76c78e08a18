"""ALBERT (Lan et al. 2020): SOP, n-gram masks, narrow embeddings, one block used at every depth, and LAMB."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.sentence = "sop"
    config.mask.unit = "ngram"
    config.model.update(embedding_width=min(128, config.model.width), share_layers=True)
    config.model.update(dropout=0.0, attention_dropout=0.0)
    # LAMB moves each matrix by a share of its own norm, so it needs a larger rate than Adam.
    config.train.update(optimizer="lamb", learning_rate=max(1.76e-3, 5 * config.train.learning_rate))
    return config
