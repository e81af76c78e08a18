"""RoBERTa (Liu et al. 2019, Table 1).

The arms are the same run for ten epochs. Fewer copies would confound the question: a copy fixes the rows too, and the
rows of one or two epochs miss some of the text.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Do fresh masks in every epoch beat a fixed set of copies?",
    settings={"train.epochs": 40},
    arms={"dynamic": {"mask.copies": 0}, "10 copies": {"mask.copies": 10}},
)
