import json
import lzma

import numpy as np
import pytest

from bert_jax.errors import UserError
from bert_jax.probes.run import load_probe, probe


def write_rows(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(lzma.compress(content) if path.suffix == ".xz" else content)
    return path


@pytest.fixture
def guesses(model, read_alone):
    """The whole words for a blank, best first, each with its rank among the ordinary tokens."""

    def guess(text):
        ids = model.encode([text], masks=True)[0].ids.tolist()
        order = np.argsort(-read_alone(model, ids, "token_logits")[1 + ids.index(model.vocabulary.mask)])
        ranked = [model.vocabulary.tokens[token] for token in order if token not in model.vocabulary.special_ids]
        return [(word, rank) for rank, word in enumerate(ranked) if not word.startswith("##")]

    return guess


def test_scores_are_means_over_relations_of_the_facts_that_fit(model, guesses, tmp_path):
    rows, expected = [], {}
    for relation, texts in {"a": ["the [MASK] runs"], "b": ["Ann was born in [MASK] .", "[MASK] is a cat"]}.items():
        facts = [(text, *guess) for text in texts for guess in guesses(text)[: 12 if relation == "a" else 30]]
        rows += [{"relation": relation, "text": text, "answer": word} for text, word, _ in facts]
        expected[relation] = [np.mean([rank < count for *_, rank in facts]) for count in (1, 10)]
    unfit = [("the [MASK]", "cats"), ("the [MASK]", "zebra"), ("the [MASK]t", "ca"), ("a " * 9000 + "[MASK]", "cat")]
    rows += [{"relation": "c", "text": text, "answer": word} for text, word in unfit]
    rows += [rows[0], {"text": "no blank", "answer": "a"}, {"text": "[MASK] [MASK]", "answer": "a"}]
    result = probe("lama", model, write_rows(tmp_path / "own.jsonl", *rows, {"text": "[MASK]", "answer": None}))
    assert list(result["metrics"].values()) == pytest.approx(np.mean(list(expected.values()), 0))
    assert result["metrics"]["p_at_1"] > 0
    assert [(row["facts"], row["skipped"]) for row in result["relations"].values()] == [(12, 0), (60, 0), (0, 4)]
    for words in ("repeat another: 1", "or several: 2", "no object: 1", "model's: 3", "tokens: 1"):
        assert words in " ".join(result["notes"])


def test_a_common_vocabulary_limits_objects_and_guesses(model, guesses, tmp_path):
    words = [word for word, _ in guesses("the [MASK] runs")]
    facts = write_rows(
        tmp_path / "own.jsonl", *({"text": "the <mask> runs", "answer": words[at]} for at in (0, 40, 50))
    )
    (tmp_path / "common.txt").write_text(f"{words[50]}\r\n{words[40]}\r\n\r\nzebra\r\ncats\r\n")
    result = probe("lama", model, facts, vocabulary=tmp_path / "common.txt")
    assert result["relations"] == {"own": {"p_at_1": 0.5, "p_at_10": 1.0, "facts": 2, "skipped": 0}}


def test_the_published_layout(model, tmp_path):
    fact = {"sub_label": "Ann", "obj_label": "Rome", "masked_sentences": ["Ann likes", "[MASK] ."]}
    write_rows(tmp_path / "data/relations.jsonl", {"relation": "P1", "template": "[Y] sees [X] ."})
    relation = write_rows(tmp_path / "data/TREx/P1.jsonl.xz", fact | {"predicate_id": "P1"})
    write_rows(tmp_path / "data/Google_RE/date_of_birth_test.jsonl", fact | {"obj_label": 1941})
    write_rows(tmp_path / "data/Squad/test.jsonl", fact)
    lama = load_probe("lama", tmp_path)
    assert lama.facts == {
        ("google_re", "date_of_birth_test"): [("Ann (born ", "1941", ").")],
        ("squad", "Squad"): [("Ann likes ", "Rome", " .")],
        ("trex", "P1"): [("", "Rome", " sees Ann .")],
    }
    assert {"p_at_1", "trex_p_at_1", "google_re_p_at_1", "squad_p_at_10"} < lama.run(model)["metrics"].keys()
    for part in (relation, relation.parent):
        assert list(load_probe("lama", part).facts) == [("trex", "P1")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("subject,object\nAnn,Rome\n", "line 2.*no template"),
        ("subject,object,template\nAnn,Rome,[X] is\n", r"line 2.*needs one \[Y\]"),
        ("text,word\n[MASK],Rome\n", "--object_column"),
        ("text,answer\nno blank,Rome\n", "has no facts.*no .MASK."),
        ("text,answer\n[MASK],zebra\n", "Nothing in.*not one token"),
    ],
)
def test_tables_that_cannot_be_scored(model, tmp_path, table, message):
    (tmp_path / "own.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        probe("lama", model, tmp_path / "own.csv")
