"""BERT (Devlin et al. 2019, Table 8) hides only 80% of its targets, because fine-tuning never sees [MASK]."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Is 80/10/10 better than showing every target as [MASK]?",
    arms={shares: {"mask.shares": shares} for shares in ("80/10/10", "100/0/0")},
)
