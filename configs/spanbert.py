"""SpanBERT (Joshi et al. 2020): one segment without NSP, masked by spans that are also predicted from their edges."""

from bert_jax import load_config


def get_config(size="base"):
    config = load_config(size)
    config.objective.update(sentence="none", span_boundary=True)
    config.mask.update(unit="span", random_tokens="by_frequency")
    return config
