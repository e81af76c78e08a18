"""RoBERTa (Liu et al. 2019, Table 2).

Two sentences seldom fill a row, so that arm sees fewer tokens in the same steps; the report shows how many.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="What should a row hold: segment pairs, sentence pairs, running text, or one document at a time?",
    arms={
        "segment pairs": {"objective.sentence": "nsp", "data.format": "random_pairs"},
        "sentence pairs": {"objective.sentence": "nsp", "data.format": "sentence_pairs"},
        "full sentences": {"objective.sentence": "none", "data.format": "full_sentences"},
        "doc sentences": {"objective.sentence": "none", "data.format": "doc_sentences"},
    },
    settings={"data.short_rows": 0},
)
