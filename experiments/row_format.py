"""RoBERTa's Table 2.

The paper enlarges the batch of an arm whose rows are short. We do not: two sentences seldom fill a row, so that arm
sees fewer tokens in the same steps, and the report shows how many. There is no RACE task here.
"""

from bert_jax import Experiment

COLUMNS = "SQuAD 1.1 F1", "SQuAD 2.0 F1", "MNLI-m", "SST-2", "RACE"
FIGURES = {
    "segment pairs": (90.4, 78.7, 84.0, 92.9, 64.2),
    "sentence pairs": (88.7, 76.2, 82.9, 92.1, 63.0),
    "full sentences": (90.4, 79.1, 84.7, 92.5, 64.8),
    "doc sentences": (90.6, 79.7, 84.7, 92.7, 65.6),
}

EXPERIMENT = Experiment(
    question="What should a row hold: segment pairs, sentence pairs, running text, or one document at a time?",
    settings={"data.short_rows": 0},
    arms={
        "segment pairs": {"objective.sentence": "nsp", "data.format": "random_pairs"},
        "sentence pairs": {"objective.sentence": "nsp", "data.format": "sentence_pairs"},
        "full sentences": {"objective.sentence": "none", "data.format": "full_sentences"},
        "doc sentences": {"objective.sentence": "none", "data.format": "doc_sentences"},
    },
    tasks=["squad", "squad2", "mnli", "sst2"],
    metric="tasks/mean",
    citation="Liu et al. (2019), RoBERTa, Table 2: base size, dev sets, medians of five",
    published={arm: dict(zip(COLUMNS, row, strict=True)) for arm, row in FIGURES.items()},
)
