import csv
import dataclasses
import json

import numpy as np
import pytest
from scipy.special import log_softmax

from bert_jax.cli.main import run
from bert_jax.errors import UserError
from bert_jax.probes import likelihood
from bert_jax.probes.likelihood import log_likelihoods
from bert_jax.probes.run import find_probe_data, load_probe, probe

# More sentences share the copy "the [MASK] runs" than one copy has choices for.
SENTENCES = [f"the {word} runs" for word in ("cat", "dog", "bird", "Ann", "Bob", "Rome", "cat")]
SENTENCES += ["", "a", "the", "cats sees the dogs , Ann is in Paris .", "猫が犬を見る", "the [MASK] runs"]
PAIRS = [("the cat runs", "cat the runs"), ("Ann, in Paris", "Bob, a Rome"), ("猫が犬を見る", "猫を犬を見る")]


def write_pairs(path, pairs, **more):
    rows = ({"sentence_good": good, "sentence_bad": bad, **more} for good, bad in pairs)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_pseudo_log_likelihood_masks_each_token_in_turn(model, read_alone, monkeypatch):
    expected = []
    for sentence in SENTENCES:
        ids, mask = model.encode([sentence])[0].ids.tolist(), model.vocabulary.mask
        logits = [read_alone(model, [*ids[:at], mask, *ids[at + 1 :]], "token_logits") for at in range(len(ids))]
        expected.append(sum(log_softmax(logits[at][at + 1])[token] for at, token in enumerate(ids)))
    assert log_likelihoods(model, SENTENCES) == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(likelihood, "TOKENS_AT_ONCE", 200)
    assert log_likelihoods(model, SENTENCES) == pytest.approx(expected, abs=1e-4)
    assert log_likelihoods(model, []).shape == (0,)


def test_a_left_to_right_model_gives_a_distribution_over_sentences(make_model, read_alone):
    model = make_model(layers=1, objective__token="clm")
    for sentence, score in zip(SENTENCES, log_likelihoods(model, SENTENCES), strict=True):
        ids = model.encode([sentence])[0].ids.tolist()
        each = [log_softmax(read_alone(model, ids[:at], "token_logits")[at])[token] for at, token in enumerate(ids)]
        assert score == pytest.approx(sum(each), abs=1e-4)


def test_paradigms_count_alike_and_what_is_left_out_is_counted(model, tmp_path):
    scores = log_likelihoods(model, [text for pair in PAIRS for text in pair]).reshape(-1, 2)
    ranked = [pair if good > bad else pair[::-1] for pair, (good, bad) in zip(PAIRS, scores, strict=True)]
    write_pairs(
        tmp_path / "a.jsonl", [*ranked, ("the " * 9000, "a"), ("\u200b", "a"), ("a", ""), ("", "")], UID="right"
    )
    write_pairs(tmp_path / "mixed.jsonl", [ranked[0][::-1], ("the zebra runs", "the zebu runs")])
    result = probe("blimp", model, tmp_path)
    assert result["paradigms"] == {
        "mixed": {"accuracy": 0.25, "pairs": 2, "ties": 1},
        "right": {"accuracy": 1.0, "pairs": 3, "ties": 0},
    }
    assert (result["metrics"], result["skipped"]) == ({"accuracy": 0.625}, 2)
    for words in ("only one sentence: 1", "tokens: 1", "half right: 1", "does not know: 2"):
        assert words in " ".join(result["notes"])
    with pytest.raises(UserError, match="Sentence 2 .* over the limit"):
        log_likelihoods(model, ["a", "the " * 9000])


def test_a_bag_of_words_ties_on_word_order(make_model, tmp_path):
    pairs = [("the cat sees", "sees the cat"), ("Ann is Bob", "Bob Ann is"), ("a dog runs", "dog runs a")]
    result = probe("blimp", make_model(None, model__block="cbow"), write_pairs(tmp_path / "order.jsonl", pairs))
    assert result["paradigms"]["order"] == {"accuracy": 0.5, "pairs": 3, "ties": 3}


@pytest.mark.parametrize(("name", "mark", "encoding"), [("csv", ";", "utf-8-sig"), ("tsv", "\t", "cp932")])
def test_a_spreadsheet_gives_the_same_pairs(tmp_path, name, mark, encoding):
    with open(tmp_path / f"own.{name}", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=mark).writerows([["My pairs"], ["Bad", "正文"], [], *(pair[::-1] for pair in PAIRS)])
    saved = load_probe("blimp", file.name, encoding=encoding, good_column="正文")
    assert saved.fingerprint == load_probe("blimp", write_pairs(tmp_path / "own.jsonl", PAIRS)).fingerprint
    with pytest.raises(UserError, match="--good_column"):
        load_probe("blimp", file.name, encoding=encoding)


def test_slips_in_names_and_encodings_are_pointed_out(tmp_path):
    (tmp_path / "own.csv").write_bytes("good,bad,paradigm\na,b,café\nc,d,CAFÉ\ne,f,tea\n".encode("cp1252"))
    (note,) = load_probe("blimp", tmp_path, encoding="cp1252").notes
    assert "'café' and 'CAFÉ'" in note
    with pytest.raises(UserError, match="line 2.* --encoding"):
        load_probe("blimp", tmp_path)


def test_a_limit_is_a_seeded_sample_of_each_paradigm(tmp_path):
    for name in "ab":
        write_pairs(tmp_path / f"{name}.jsonl", [(f"{name} {number}", "x") for number in range(100)])
    few, again, more, other = (
        load_probe("blimp", tmp_path, limit=limit, seed=seed) for limit, seed in [(10, 0), (10, 0), (20, 0), (10, 1)]
    )
    assert list(map(len, few.pairs.values())) == [10, 10]
    assert set(few.pairs["a"]) < set(more.pairs["a"])
    assert few.fingerprint == again.fingerprint not in (more.fingerprint, other.fingerprint)


def test_a_model_without_the_score_has_none(model, make_model, tmp_path):
    (tmp_path / "facts.csv").write_text("text,answer,good,bad\nthe [MASK],cat,a,the\n")
    detector, causal = make_model(layers=1, objective__token="rtd"), make_model(layers=1, objective__token="clm")
    for name, lacking, reason in [
        ("blimp", detector, "replaced"),
        ("lama", detector, "replaced"),
        ("lama", causal, "left"),
    ]:
        result = load_probe(name, tmp_path).run(lacking)
        assert result["metrics"] == {} and reason in result["notes"][0]
        with pytest.raises(UserError, match=reason):
            probe(name, lacking, tmp_path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_keeps_its_result_and_refuses_any_other(model, tmp_path):
    pairs, folder = write_pairs(tmp_path / "pairs.jsonl", PAIRS), tmp_path / "out"
    result = probe("blimp", model, pairs, folder)
    kept = (folder / "result.json").read_bytes()
    assert probe("blimp", model, pairs, folder) == result  # its seconds too
    head = model.params["tokens"] | {"bias": np.zeros(100, np.float32)}
    with pytest.raises(UserError, match="other weights"):
        probe("blimp", dataclasses.replace(model, params=model.params | {"tokens": head}), pairs, folder)
    with pytest.raises(UserError, match="other data or options"):
        probe("blimp", model, pairs, folder, limit=1)
    with pytest.raises(UserError, match="not a probe's folder"):
        probe("blimp", model, pairs, tmp_path)
    assert (folder / "result.json").read_bytes() == kept and not (tmp_path / "probe.json").exists()


def test_published_sets_are_found_by_their_folders(tmp_path):
    for name in ("x/BLiMP-master/data", "UD_English-EWT"):
        (tmp_path / name).mkdir(parents=True)
    write_pairs(tmp_path / "x/BLiMP-master/data/a.jsonl", PAIRS)
    assert load_probe("blimp", find_probe_data("blimp", str(tmp_path))).pairs == {"a": PAIRS}
    assert find_probe_data("structural", str(tmp_path)).endswith("UD_English-EWT")
    for root in (str(tmp_path), ""):
        with pytest.raises(UserError, match="https://.*LAMA"):
            find_probe_data("lama", root)


def test_the_command_prints_a_table_and_keeps_text_inert(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bert_jax.probes.run.load_model", lambda *_, **__: model)
    pairs = write_pairs(tmp_path / "pairs.jsonl", [("a zebra", "a zebu")], UID="\x1b[31m赤\ud83d")
    assert run(["probe", "blimp", "--model=m", f"--data={pairs}", f"--workdir={tmp_path / 'out'}"]) == 0
    assert capsys.readouterr().out.splitlines()[1].split() == ["0.5000", "1", "1", "\\x1b[31m赤\ufffd"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blump", "Did you mean blimp"),
        ("blimp lama", "Name one probe"),
        ("blimp --rank=3", "no option --rank"),
        ("blimp --limit=-1", "--limit must be"),
        ("blimp", "has no pairs"),
        ("blimp --data=absent", "nothing is at"),
        ("structural", ".conllu"),
        ("structural --layers=top", "--layers takes numbers"),
        ("structural --rank=0", "--rank must be"),
    ],
)
def test_mistakes_are_named_before_any_model_is_loaded(arguments, message, tmp_path, capsys):
    write_pairs(tmp_path / "empty.jsonl", [])
    assert run(["probe", "--model=absent", f"--data={tmp_path}", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
