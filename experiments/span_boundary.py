"""SpanBERT's Table 7.

The baseline is the middle row, so that each other arm is one step from it. There is no coreference task here, and of
GLUE only MNLI and QNLI.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="With span masking, what do dropping NSP and predicting a span from its two neighbours add?",
    settings={"mask.unit": "span", "objective.token": "mlm"},
    arms={
        "spans and nsp": {"objective.sentence": "nsp", "objective.span_boundary": False},
        "spans": {"objective.sentence": "none", "objective.span_boundary": False},
        "spans and boundary": {"objective.sentence": "none", "objective.span_boundary": True},
    },
    baseline="spans",
    tasks=["squad2", "mnli", "qnli"],
    metric="tasks/mean",
    citation="Joshi et al. (2020), SpanBERT, Table 7: large size, dev sets",
    published={
        "spans and nsp": {"SQuAD 2.0 F1": 85.4, "Coreference": 76.4, "MNLI-m": 87.0, "QNLI": 93.3, "GLUE": 83.4},
        "spans": {"SQuAD 2.0 F1": 86.7, "Coreference": 76.3, "MNLI-m": 87.3, "QNLI": 93.8, "GLUE": 83.8},
        "spans and boundary": {"SQuAD 2.0 F1": 86.8, "Coreference": 79.0, "MNLI-m": 87.6, "QNLI": 93.9, "GLUE": 84.0},
    },
)
