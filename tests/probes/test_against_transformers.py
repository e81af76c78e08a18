import json

import numpy as np
import pytest

from bert_jax import load_model
from bert_jax.probes.facts import Fact
from bert_jax.probes.lama import _object_places
from bert_jax.probes.likelihood import log_likelihoods
from bert_jax.probes.run import find_probe_data, load_probe
from bert_jax.text.tokenizer import load_vocabulary
from bert_jax.text.tokens import tokenize

pytestmark = pytest.mark.outside
SMALL = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture(scope="module")
def ours():
    return load_model(SMALL)


@pytest.fixture(scope="module")
def theirs():
    import transformers

    model = transformers.AutoModelForMaskedLM.from_pretrained(SMALL).eval().requires_grad_(False)
    return transformers.AutoTokenizer.from_pretrained(SMALL), model


def test_the_published_pseudo_log_likelihood():
    assert log_likelihoods("google-bert/bert-base-cased", "Hello world!") == pytest.approx([-12.411], abs=0.005)


def test_blimp(ours, theirs, corpora):
    tokenizer, model = theirs

    def score(sentence):
        ids = tokenizer(sentence, return_tensors="pt").input_ids[0]
        places, copies = range(1, len(ids) - 1), ids.repeat(len(ids) - 2, 1)
        copies[range(len(places)), places] = tokenizer.mask_token_id
        logits = model.cls(model.bert(copies).last_hidden_state[range(len(places)), places])
        return logits.log_softmax(1)[range(len(places)), ids[1:-1]].sum().item()

    blimp = load_probe("blimp", find_probe_data("blimp", str(corpora.parent)), limit=5)
    expected = {name: np.mean([score(good) > score(bad) for good, bad in own]) for name, own in blimp.pairs.items()}
    assert len(expected) == 14
    assert {name: row["accuracy"] for name, row in blimp.run(ours)["paradigms"].items()} == expected


def test_lama(ours, theirs, corpora, tmp_path):
    tokenizer, model = theirs
    lama = corpora.parent / "lama"
    (tmp_path / "relations.jsonl").write_bytes((lama / "relations.jsonl").read_bytes())
    templates = {row["relation"]: row["template"] for row in map(json.loads, (lama / "relations.jsonl").open())}
    expected = {}
    for path in (lama / "TREx-pararel").glob("*.jsonl"):
        lines, ranks = path.read_text().splitlines(keepends=True)[:25], []
        (tmp_path / path.name).write_text("".join(lines))
        for subject, answer in {(row["sub_label"], row["obj_label"]) for row in map(json.loads, lines)}:
            if len(wanted := tokenizer.encode(answer, add_special_tokens=False)) == 1:
                text = templates[path.stem].replace("[X]", subject).replace("[Y]", "[MASK]")
                ids = tokenizer(text, return_tensors="pt").input_ids
                logits = model(ids).logits[ids == tokenizer.mask_token_id][0]
                ranks.append((logits > logits[wanted[0]]).sum().item())
        expected[path.stem] = len(ranks), np.mean(np.less(ranks, 1)), np.mean(np.less(ranks, 10))
    relations = load_probe("lama", tmp_path).run(ours)["relations"]
    assert {name: (row["facts"], row["p_at_1"], row["p_at_10"]) for name, row in relations.items()} == expected
    assert sum(row["p_at_1"] for row in relations.values()) > 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("FacebookAI/roberta-base", ["ĠParis", "Paris", "Paris", None]),
        ("albert/albert-base-v2", ["▁paris", "▁paris", "paris", None]),
    ],
)
def test_an_object_is_the_token_that_its_sentence_has(name, expected):
    facts = [
        Fact("In ", "Paris", " ."),
        Fact("", "Paris", " is"),
        Fact("(", "Paris", ")"),
        Fact("In ", "Ouagadoo", "."),
    ]
    vocabulary = load_vocabulary(name)
    tokens = tokenize(vocabulary, ["".join(fact) for fact in facts])
    places = _object_places(facts, tokens, vocabulary.unk)
    assert [vocabulary.tokens[tokens.ids[place]] if place >= 0 else None for place in places] == expected


def test_structural_beats_the_chain_on_a_real_treebank(ours, corpora):
    structural = load_probe("structural", find_probe_data("structural", str(corpora.parent)), limit=300, rank=32)
    result = structural.run(ours)
    assert all(score > result["chain"][name] + 0.03 for name, score in result["metrics"].items())
