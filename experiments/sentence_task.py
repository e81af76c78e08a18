"""BERT (Table 5) found that NSP helps, RoBERTa (Table 2) that it does not, and ALBERT (Table 5) that SOP does.

Dropping NSP usually changes the rows too. The third arm keeps NSP's rows, so that the two effects are told apart.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Does a sentence task help, and is it the loss or the paired rows that matter?",
    arms={
        "nsp": {"objective.sentence": "nsp", "data.format": "random_pairs"},
        "sop": {"objective.sentence": "sop", "data.format": "swapped_pairs"},
        "pairs, no loss": {"objective.sentence": "none", "data.format": "random_pairs"},
        "full sentences": {"objective.sentence": "none", "data.format": "full_sentences"},
    },
)
