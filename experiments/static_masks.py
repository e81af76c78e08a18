"""RoBERTa (Liu et al. 2019, Table 1). Arms are the same run until an epoch repeats, so train for well over ten."""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Do fresh masks in every epoch beat a fixed set of copies?",
    settings={"train.epochs": 40},
    arms={"dynamic": {"mask.copies": 0}, "10 copies": {"mask.copies": 10}, "1 copy": {"mask.copies": 1}},
)
