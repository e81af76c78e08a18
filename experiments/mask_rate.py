"""Wettig et al. found that large models do better at 40% than at BERT's 15%, and that smaller ones prefer less.

As in their recipe, every target is shown as [MASK] and there is no sentence loss. Their model is a pre-norm
RoBERTa-large, and ours is whatever --config names. For their two 80/10/10 rows, set --config.mask.shares=80/10/10.
"""

from bert_jax import Experiment

COLUMNS = "MNLI", "QNLI", "QQP", "SST-2"
FIGURES = {
    15: (84.2, 90.9, 87.8, 93.3),
    20: (84.1, 91.3, 87.9, 92.7),
    30: (84.2, 91.6, 88.0, 93.0),
    40: (84.5, 91.6, 88.1, 92.8),
    50: (84.1, 91.1, 88.1, 92.7),
    60: (83.2, 90.7, 87.8, 92.6),
    70: (82.3, 89.4, 87.5, 91.9),
    80: (80.8, 87.9, 87.1, 90.5),
}

EXPERIMENT = Experiment(
    question="What share of the tokens should be masked?",
    settings={"mask.shares": "100/0/0", "objective.sentence": "none"},
    arms={f"{percent}%": {"mask.rate": percent / 100, "mask.final_rate": 0} for percent in FIGURES},
    tasks=["mnli", "qnli", "qqp", "sst2"],
    metric="tasks/mean",
    citation="Wettig et al. (2023), as tabled in the README of DinkyTrain: large size, dev sets",
    published={f"{percent}%": dict(zip(COLUMNS, row, strict=True)) for percent, row in FIGURES.items()},
)
