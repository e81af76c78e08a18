"""Ankner et al. (2023) lower the rate over training. Both of its ends are arms too."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Does a mask rate that falls from 30% to 15% beat a fixed one?",
    arms={
        "15%": {"mask.rate": 0.15, "mask.final_rate": 0},
        "30%": {"mask.rate": 0.3, "mask.final_rate": 0},
        "30% to 15%": {"mask.rate": 0.3, "mask.final_rate": 0.15},
    },
)
