import dataclasses
import json
import runpy
import shutil

import numpy as np
import pytest
from support import logged, scrambled, small_config, small_run

from bert_jax import UserError, config_from, export, fill_mask, load_model, pretrain
from bert_jax.cli.main import run
from bert_jax.config.resolve import resolve
from bert_jax.config.schema import differences


@pytest.fixture(scope="module")
def model():
    return scrambled(load_model(small_run()))


def test_a_text_has_the_same_vectors_whatever_it_is_packed_with(model):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["Ann", "planted", "seeds", "."], random.integers(0, 12))) for _ in range(300)]
    together, means = model.token_vectors(texts), model.sentence_vectors(texts)
    for number in (0, 7, 150, 299):
        np.testing.assert_allclose(together[number].vectors, model.token_vectors(texts[number])[0].vectors, atol=1e-5)
        np.testing.assert_allclose(means[number], model.sentence_vectors(texts[number])[0], atol=1e-5)
        assert "".join(texts[number][a:b] for a, b in together[number].spans) == texts[number].replace(" ", "")
    assert model.token_vectors([]) == [] and model.sentence_vectors([]).shape == (0, 32)


def test_fill_mask_ranks_a_distribution_and_its_candidates(model):
    first, second = fill_mask(model, "First [MASK] planted [mask].", top_k=10_000)["masks"]
    assert len(first) == 512 and sum(guess["probability"] for guess in second) == pytest.approx(1, abs=1e-4)
    chosen = fill_mask(model, "First [MASK] planted [MASK].", candidates=["Ann", "ben"])["masks"][0]
    expected = {guess["token"]: guess["probability"] for guess in first if guess["token"] in ("ann", "ben")}
    assert [guess["token"] for guess in chosen] == list(expected)
    assert [guess["probability"] for guess in chosen] == pytest.approx(list(expected.values()), rel=1e-4)


def test_the_command_takes_texts_and_a_file(tmp_path, capsys):
    (tmp_path / "texts.txt").write_bytes(b"\xef\xbb\xbf[MASK] left [MASK]\r\n\r\nSo [MASK]\r\n")
    command = ["fill-mask", f"--model={small_run()}", "--top_k=2", f"--data={tmp_path}/texts.txt", "Now [MASK]."]
    capsys.readouterr()
    assert run([*command, "--json"]) == 0
    filled = json.loads(capsys.readouterr().out)
    assert [len(mask) for mask in filled["masks"]] == [2] * 4
    assert [(x["text"], len(x["masks"])) for x in filled["texts"]] == [
        ("Now [MASK].", 1),
        ("[MASK] left [MASK]", 2),
        ("So [MASK]", 1),
    ]
    assert run(command) == 0 and f"{filled['masks'][0][0]['probability']:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: fill_mask(model, ["a [MASK]", "nothing"]), "Text 2 .* has no"),
        (lambda model: fill_mask(model, []), "no text"),
        (lambda model: fill_mask(model, "[MASK]", top_k=0), "top_k"),
        (lambda model: fill_mask(model, "[MASK]", candidates=["replanting"]), "not one token"),
        (lambda model: fill_mask(model, "[MASK]" + " ann" * 510), "has 513 tokens"),
        (lambda model: model.token_vectors("a", layer=2), "no layer 2"),
        (lambda _: load_model(small_run() / "tokenizer"), "no config.json"),
        (lambda _: load_model(small_run() / "config.json"), "is a file"),
    ],
)
def test_mistakes(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model)


def test_going_on_from_a_run_begins_at_its_scores(tmp_path):
    first = json.loads((small_run() / "result.json").read_text())
    config = config_from(small_run(), {"train.steps": 6})
    assert config.train.learning_rate == pytest.approx(0.2 * small_config().train.learning_rate)
    result = pretrain(config, tmp_path)
    assert result["metrics_before"] == first["metrics"] and result["metrics"]["mlm_loss"] < first["metrics"]["mlm_loss"]
    assert logged(tmp_path)[0]["step"] == logged(tmp_path)[0]["tokens"] == 0
    assert config_from(tmp_path).train.learning_rate == config.train.learning_rate
    assert config_from(tmp_path, {"train.learning_rate": 0.01}).train.learning_rate == 0.01


@pytest.mark.parametrize("settings", [{"model__dropout": 0}, {"model__block": "cbow", "objective__sentence": "none"}])
def test_going_on_changes_only_the_rate_and_the_duration(settings):
    held = json.loads((small_run(**settings) / "config.json").read_text())["config"]
    changed = differences(held, dataclasses.asdict(resolve(config_from(small_run(**settings)))))
    assert set(changed) - {"data.vocab_size", "train.precision"} == {
        f"train.{x}" for x in ("start_from", "steps", "epochs", "learning_rate")
    }


def test_rows_may_outgrow_the_position_table(tmp_path, capsys):
    settings = {
        "train.steps": 1,
        "train.batch_size": 2,
        "exam.rows": 4,
        "data.length": 520,
        "train.learning_rate": 1e-30,
    }
    pretrain(
        config_from(
            small_run(), settings | {"objective.sentence": "none", "mask.unit": "span", "objective.span_boundary": True}
        ),
        tmp_path,
    )
    old, new = (load_model(path).params["embeddings"]["positions"] for path in (small_run(), tmp_path))
    np.testing.assert_array_equal(new, np.concatenate([old, old[:8]]))
    assert [load_model(path).trained_length for path in (small_run(), tmp_path)] == [32, 520]
    assert "begin untrained: boundary" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.layers": 2}, "model.layers is 2 here, and 1 in"),
        ({"data.tokenizer": "train", "data.vocab_size": 400}, "not the tokenizer of"),
    ],
)
def test_going_on_keeps_the_architecture_and_the_tokenizer(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        pretrain(config_from(small_run(), change), tmp_path)


def test_a_run_does_not_resume_from_other_weights_of_the_same_name(model, tmp_path):
    export(small_run(), tmp_path / "start")
    settings = {
        "data.source": "builtin:stories",
        "data.length": 32,
        "train.steps": 6,
        "train.batch_size": 8,
        "exam.rows": 16,
    }
    pretrain(config_from(tmp_path / "start", settings), tmp_path / "run")
    shutil.rmtree(tmp_path / "start")
    export(model, tmp_path / "start")
    with pytest.raises(UserError, match="have changed since"):
        pretrain(config_from(tmp_path / "start", settings), tmp_path / "run")


@pytest.mark.outside
def test_the_lesson_teaches_what_it_says(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lesson = runpy.run_path(str(request.config.rootpath / "examples/tutorial.py"))
    assert {guess["token"] for guess in lesson["guesses"]} == {"数学", "英語", "物理", "歴史", "化学"}
    assert 25 <= len(lesson["words"]) <= 40 and np.nanmean(lesson["accuracy"]) > 0.7
    same_sense, other_sense = lesson["similarities"]
    assert other_sense + 0.05 < same_sense < 0.99
    assert all((tmp_path / "runs/tutorial" / name).stat().st_size > 5000 for name in ("loss.png", "accuracy.png"))
    assert "[MASK]" in capsys.readouterr().out
