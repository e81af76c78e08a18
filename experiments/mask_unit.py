"""SpanBERT (Joshi et al. 2020, Table 6). Every unit masks the same number of tokens."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Is it better to mask tokens, whole words, n-grams or spans?",
    settings={"objective.span_boundary": False},
    arms={unit: {"mask.unit": unit} for unit in ("token", "word", "ngram", "span")},
)
