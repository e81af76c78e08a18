"""BERT's Table 8. It hides only 80% of its targets, because fine-tuning never sees [MASK].

Shares here read [MASK] / random / unchanged, and the paper's read [MASK] / unchanged / random. Our frozen head is one
small layer, not the paper's BiLSTM.
"""

from bert_jax import Experiment

PUBLISHED = {
    "80/10/10": {"MNLI": 84.2, "NER fine-tuned": 95.4, "NER frozen": 94.9},
    "100/0/0": {"MNLI": 84.3, "NER fine-tuned": 94.9, "NER frozen": 94.0},
    "80/20/0": {"MNLI": 84.1, "NER fine-tuned": 95.2, "NER frozen": 94.6},
    "80/0/20": {"MNLI": 84.4, "NER fine-tuned": 95.2, "NER frozen": 94.7},
    "0/80/20": {"MNLI": 83.7, "NER fine-tuned": 94.8, "NER frozen": 94.6},
    "0/100/0": {"MNLI": 83.6, "NER fine-tuned": 94.9, "NER frozen": 94.6},
}

EXPERIMENT = Experiment(
    question="Should a target be shown as [MASK], as a random token or unchanged?",
    arms={shares: {"mask.shares": shares} for shares in PUBLISHED},
    tasks=["mnli", "conll2003", "conll2003:frozen"],
    metric="tasks/mean",
    citation="Devlin et al. (2019), BERT, Table 8: base size, dev sets",
    published=PUBLISHED,
)
