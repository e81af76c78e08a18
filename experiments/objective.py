"""ELECTRA (Clark et al. 2020, Table 1) and BERT (Devlin et al. 2019, Table 5), with CBoW as the floor.

Only MLM and CBoW sit the same exam. The others have losses of their own, which the report never ranks against MLM's.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="What should a model predict, and what do depth and word order buy?",
    settings={"objective.sentence": "none", "objective.span_boundary": False},
    arms={
        "mlm": {"objective.token": "mlm"},
        "replaced tokens": {"objective.token": "rtd"},
        "left to right": {"objective.token": "clm"},
        "cbow": {"objective.token": "mlm", "model.block": "cbow"},
    },
)
