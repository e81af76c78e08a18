"""ELECTRA's Table 1: replaced tokens against MLM at equal FLOPs, the generator's included.

The last two arms are ours, with CBoW as the floor; its steps are cheap, so it gets many. The generator has a quarter of
the width, as in the paper's small size (base has a third). Our mean takes one headline score from each GLUE task, and
fine-tuning has no layer-wise decay unless --task_settings asks for it.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="For the same compute, what should a model predict?",
    settings={"objective.sentence": "none", "objective.span_boundary": False},
    arms={
        "mlm": {"objective.token": "mlm"},
        "replaced tokens": {"objective.token": "rtd", "mask.shares": "85/0/15"},
        "left to right": {"objective.token": "clm"},
        "cbow": {"objective.token": "mlm", "model.block": "cbow"},
    },
    equal_flops=True,
    tasks=["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"],
    metric="tasks/mean",
    citation="Clark et al. (2020), ELECTRA, Table 1: GLUE dev sets",
    published={
        "mlm": {"GLUE, small": 75.1, "GLUE, base": 82.2},
        "replaced tokens": {"GLUE, small": 79.9, "GLUE, base": 85.1},
    },
)
