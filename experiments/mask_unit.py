"""SpanBERT's Table 6. Every unit masks the same number of tokens.

The paper also masks named entities and noun phrases, which need a tagger and a parser; we have ALBERT's n-grams
instead. Its arms all train with NSP, and ours follow --config. There is no coreference task here, and of GLUE only
MNLI and QNLI.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="Is it better to mask tokens, whole words, n-grams or spans?",
    settings={"objective.span_boundary": False},
    arms={unit: {"mask.unit": unit} for unit in ("token", "word", "ngram", "span")},
    tasks=["squad2", "mnli", "qnli"],
    metric="tasks/mean",
    citation="Joshi et al. (2020), SpanBERT, Table 6: large size, dev sets",
    published={
        "token": {"SQuAD 2.0 F1": 83.8, "Coreference": 77.7, "MNLI-m": 86.7, "QNLI": 92.5, "GLUE": 83.2},
        "word": {"SQuAD 2.0 F1": 84.3, "Coreference": 76.6, "MNLI-m": 86.3, "QNLI": 92.8, "GLUE": 82.9},
        "span": {"SQuAD 2.0 F1": 85.4, "Coreference": 76.4, "MNLI-m": 87.0, "QNLI": 93.3, "GLUE": 83.4},
    },
)
