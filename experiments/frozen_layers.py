"""BERT's Table 7. The arms differ only in the task, so they share one pre-training run for each seed.

A frozen head here is one small layer, not the paper's two-layer BiLSTM, so expect a wider gap. Sentences are read
without their document. The paper's two weighted sums of layers are left out. A model with fewer than four layers gives
"last four" all that it has. The paper's model is cased, as ours is with --config.data.lowercase=false.
"""

from bert_jax import Experiment

EXPERIMENT = Experiment(
    question="How near do frozen features come to fine-tuning, and from which layers?",
    arms={
        "fine-tuned": {"task.frozen": False},
        "embeddings": {"task.frozen": True, "task.layers": [0]},
        "second-to-last": {"task.frozen": True, "task.layers": [-2]},
        "last": {"task.frozen": True, "task.layers": [-1]},
        "last four": {"task.frozen": True},
    },
    tasks=["conll2003"],
    metric="conll2003",
    citation="Devlin et al. (2019), BERT, Table 7: base size, CoNLL-2003 dev set",
    published={
        "fine-tuned": {"NER F1": 96.4},
        "embeddings": {"NER F1": 91.0},
        "second-to-last": {"NER F1": 95.6},
        "last": {"NER F1": 94.9},
        "last four": {"NER F1": 96.1},
    },
)
