"""Cloze rows, as people save them."""

import pytest

from bert_jax.probes.facts import read_facts

SAVED = {
    "words.csv": "Sub Label;Obj Label;Template\nAnn;Rome;[X] is in [Y] .\n",
    "case.csv": "subject,object,template\nAnn,Rome,[x] is in [Y] .\n",
    "lower.csv": "subject,object,template\nAnn,Rome,[x] is in [y] .\n",
    "pandas.jsonl": '{"text": NaN, "subject": "Ann", "object": "Rome", "template": "[X] is in [Y] ."}\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_every_spelling_gives_the_same_fact(tmp_path, name):
    (tmp_path / name).write_text(SAVED[name])
    assert [fact for _, fact in read_facts(tmp_path / name, "utf-8")] == [("Ann is in ", "Rome", " .")]
