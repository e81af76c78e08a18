"""RoBERTa's Table 1.

The arms are the same run for ten epochs. Fewer copies would confound the question: a copy fixes the rows too, and the
rows of one or two epochs miss some of the text. We give means over seeds, and the paper medians.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Do fresh masks in every epoch beat a fixed set of copies?",
    settings={"train.epochs": 40},
    arms={"10 copies": {"mask.copies": 10}, "dynamic": {"mask.copies": 0}},
    tasks=["squad2", "mnli", "sst2"],
    metric="tasks/mean",
    citation="Liu et al. (2019), RoBERTa, Table 1: base size, dev sets, medians of five",
    published={
        "10 copies": {"SQuAD 2.0 F1": 78.3, "MNLI-m": 84.3, "SST-2": 92.5},
        "dynamic": {"SQuAD 2.0 F1": 78.7, "MNLI-m": 84.0, "SST-2": 92.9},
    },
)
