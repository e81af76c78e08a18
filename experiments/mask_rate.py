"""Wettig et al. (2023) found that large models do better at 40% than at BERT's 15%."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="What share of the tokens should be masked?",
    arms={f"{percent}%": {"mask.rate": percent / 100, "mask.final_rate": 0} for percent in (15, 30, 40, 60)},
)
