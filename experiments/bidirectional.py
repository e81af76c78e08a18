"""BERT's Table 5.

The paper's fourth row adds a BiLSTM to the left-to-right model, and we have none. Our left-to-right model classifies
from its last token. "no nsp" keeps NSP's paired rows, as RoBERTa's authors suspect that the paper's did.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="What do NSP and reading in both directions each add?",
    settings={"objective.span_boundary": False, "data.format": "random_pairs"},
    arms={
        "mlm and nsp": {"objective.token": "mlm", "objective.sentence": "nsp"},
        "no nsp": {"objective.token": "mlm", "objective.sentence": "none"},
        "left to right, no nsp": {"objective.token": "clm", "objective.sentence": "none"},
    },
    tasks=["mnli", "qnli", "mrpc", "sst2", "squad"],
    metric="tasks/mean",
    citation="Devlin et al. (2019), BERT, Table 5: base size, dev sets",
    published={
        "mlm and nsp": {"MNLI-m": 84.4, "QNLI": 88.4, "MRPC": 86.7, "SST-2": 92.7, "SQuAD F1": 88.5},
        "no nsp": {"MNLI-m": 83.9, "QNLI": 84.9, "MRPC": 86.5, "SST-2": 92.6, "SQuAD F1": 87.9},
        "left to right, no nsp": {"MNLI-m": 82.1, "QNLI": 84.3, "MRPC": 77.5, "SST-2": 92.1, "SQuAD F1": 77.8},
    },
)
