"""Ankner et al. (2023) lower the rate over training. Both of its ends are arms too."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Does a mask rate that falls from 30% to 15% beat a fixed one?",
    arms={
        "15%": {"mask.rate": 0.15, "mask.final_rate": 0},
        "30%": {"mask.rate": 0.3, "mask.final_rate": 0},
        "30% to 15%": {"mask.rate": 0.3, "mask.final_rate": 0.15},
    },
    tasks=["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"],
    metric="tasks/mean",
    citation="Ankner et al. (2023) report up to 0.46 GLUE points over fixed rates, at base size",
)
