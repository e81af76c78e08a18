import json

import numpy as np
from support import batcher_of, numbered_store, random_documents

from bert_jax.files import to_path
from bert_jax.training import hosts
from bert_jax.training.journal import Journal, Logs


def test_counters_stay_exact_past_32_bits_on_several_hosts(tmp_path, monkeypatch):
    def gather(values):
        """Two hosts with the same counts. Like the real one, it goes through JAX's 32-bit types."""
        return np.asarray(hosts.jax.numpy.stack([values, values]))

    monkeypatch.setattr(hosts, "is_alone", lambda: False)
    monkeypatch.setattr(hosts.multihost_utils, "process_allgather", gather)
    journal = Journal()
    for _ in range(3):
        journal.count(hosts.total({"tokens": 2**31 + 1}))
    journal.log({})
    Logs(to_path(tmp_path)).write(journal)
    assert json.loads((tmp_path / "metrics.jsonl").read_text())["tokens"] == 6 * (2**31 + 1)


def test_rows_do_not_repeat_once_their_count_passes_32_bits():
    batcher = batcher_of(numbered_store(random_documents(0)), train__batch_size=256)
    first, later = batcher.training_batch(0), batcher.training_batch(2**24)
    assert (first["ids"] != later["ids"]).any(1).all() and (first["dropout_keys"] != later["dropout_keys"]).all()
