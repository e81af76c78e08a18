"""ALBERT's Table 5. BERT found that NSP helps, RoBERTa that it does not, and ALBERT that SOP does.

Dropping NSP usually changes the rows too. The third arm is ours: it keeps NSP's rows, so that the two effects are told
apart. The paper's "None" stands beside "full sentences". Its model is --config=albert:base. There is no RACE task here,
and an arm with no sentence head has no NSP or SOP accuracy.
"""

from bert_jax import Experiment

COLUMNS = (
    "MLM accuracy",
    "NSP accuracy",
    "SOP accuracy",
    "SQuAD 1.1 F1",
    "SQuAD 2.0 F1",
    "MNLI",
    "SST-2",
    "RACE",
    "Mean",
)
FIGURES = {
    "nsp": (54.5, 90.5, 52.0, 88.4, 77.2, 81.6, 91.1, 62.3, 79.2),
    "sop": (54.0, 78.9, 86.5, 89.3, 80.0, 82.0, 90.3, 64.0, 80.1),
    "full sentences": (54.9, 52.4, 53.3, 88.6, 78.1, 81.5, 89.9, 61.7, 79.0),
}

EXPERIMENT = Experiment(
    question="Does a sentence task help, and is it the loss or the paired rows that matter?",
    arms={
        "nsp": {"objective.sentence": "nsp", "data.format": "random_pairs"},
        "sop": {"objective.sentence": "sop", "data.format": "swapped_pairs"},
        "pairs, no loss": {"objective.sentence": "none", "data.format": "random_pairs"},
        "full sentences": {"objective.sentence": "none", "data.format": "full_sentences"},
    },
    tasks=["squad", "squad2", "mnli", "sst2"],
    metric="tasks/mean",
    citation="Lan et al. (2020), ALBERT, Table 5: base size, dev sets",
    published={arm: dict(zip(COLUMNS, row, strict=True)) for arm, row in FIGURES.items()},
)
