"""Whole recipes, at the size that --config names. They differ in many things at once, and the report lists them."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Which recipe learns most from the same number of steps?",
    arms={name: {"recipe": name} for name in ("bert", "roberta", "albert", "spanbert", "electra", "modern")},
    tasks=["mnli", "sst2", "stsb", "squad"],
    metric="tasks/mean",
)
