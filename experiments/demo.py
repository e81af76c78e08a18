"""What `make demo` runs: ALBERT's question in miniature, on a synthetic corpus and its labelled pairs."""

from bert_jax import Experiment, Task

EXPERIMENT = Experiment(
    question="Does the sentence task matter: NSP, SOP or none?",
    config="toy",
    settings={"data.source": "builtin:stories", "mask.rate": 0.15, "train.steps": 1500},
    arms={
        "nsp": {"objective.sentence": "nsp"},
        "sop": {"objective.sentence": "sop"},
        "none": {"objective.sentence": "none"},
    },
    tasks=[Task("stories", seeds=2)],
    metric="stories",
)
