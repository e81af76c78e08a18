"""SpanBERT (Joshi et al. 2020, Table 7)."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Does predicting a span from its two neighbours add to span masking?",
    settings={"mask.unit": "span", "objective.token": "mlm", "objective.sentence": "none"},
    arms={"spans": {"objective.span_boundary": False}, "spans and boundary": {"objective.span_boundary": True}},
)
