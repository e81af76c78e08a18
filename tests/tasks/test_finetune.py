import csv
import dataclasses
import json
import os
import shutil
import signal

import numpy as np
import pytest
from peer import assert_same_outputs
from support import logged, small_run

from bert_jax import Task, UserError, export, finetune, load_model, predict
from bert_jax.cli.main import run
from bert_jax.config.schema import ModelConfig, flatten
from bert_jax.errors import Stopped
from bert_jax.tasks import lessons
from bert_jax.training import step

HEROES, THINGS = ["Ann", "Ben", "Eva", "Tom"], ["boat", "goat", "drum", "wall", "book", "coin"]
QUICK = {"train.steps": 150, "train.learning_rate": 3e-3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """One small set of each kind. Every answer follows from which hero a sentence has, or where."""
    folder, random = tmp_path_factory.mktemp("tasks"), np.random.default_rng(0)
    rows = []
    for _ in range(240):
        words = list(random.choice(THINGS, random.integers(3, 9)))
        words.insert(random.integers(len(words) + 1), hero := str(random.choice(HEROES)))
        rows.append((" ".join(words), hero))
    lines = [f"{text},{'=girl' if hero in ('Ann', 'Eva') else 'boy'}" for text, hero in rows]
    (folder / "classify.csv").write_text("\n".join(["text,label", *lines]))
    prices = [{"text": text, "score": 50_000 + 1000 * HEROES.index(hero)} for text, hero in rows]
    (folder / "regress.jsonl").write_text("\n".join(map(json.dumps, prices)))
    tags = ["\n".join(f"{word} {'B-PER' if word == hero else 'O'}" for word in text.split()) for text, hero in rows]
    (folder / "tag.conll").write_text("\n\n".join(tags))
    paragraphs = [
        {"context": text.replace(hero, "ship") if n % 3 == 0 else text, "qas": [{"id": str(n), "question": "Who?"}]}
        for n, (text, hero) in enumerate(rows)
    ]
    for n, (paragraph, (text, hero)) in enumerate(zip(paragraphs, rows, strict=True)):
        paragraph["qas"][0]["answers"] = [{"text": hero, "answer_start": text.index(hero)}] * (n % 3 > 0)
    (folder / "qa.json").write_text(json.dumps({"data": [{"title": "", "paragraphs": paragraphs}]}))
    return {path.stem: str(path) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def tuned(files, tmp_path_factory):
    done = {}

    def tune(kind):
        if kind not in done:
            workdir = tmp_path_factory.mktemp(kind)
            done[kind] = workdir, finetune(small_run(), kind, workdir, data=files[kind], settings=QUICK)
        return done[kind]

    return tune


@pytest.mark.parametrize(
    ("kind", "rows", "expected"),
    [
        ("classify", ["boat Eva goat", " ", "Tom drum wall"], {"label": ["=girl", None, "boy"]}),
        ("regress", ["boat Ann goat", "Tom drum wall"], {"score": pytest.approx([50_000, 53_000], abs=500)}),
        ("qa", [("Who?", "boat EVA goat"), ("Who?", "drum ship wall")], {"answer": ["EVA", ""], "start": [5, None]}),
        ("tag", ["drum wall", "\u200b"], {"entities": [[], []]}),
    ],
)
def test_each_kind_is_learned_and_predicts_new_rows(tuned, files, tmp_path, kind, rows, expected):
    workdir, result = tuned(kind)
    assert result["metrics"][result["metric"]] > 0.9 and result["padding"] < 0.2 and not result["runs"][0]["collapsed"]
    assert sum(result["rows"].values()) == 240 and (result["runs"][0]["threshold"] is not None) == (kind == "qa")
    predictions = predict(workdir, rows)["predictions"]
    assert {name: [row.get(name) for row in predictions] for name in expected} == expected
    export(workdir, tmp_path)
    ours, exported = (predict(model, files[kind])["predictions"] for model in (workdir, tmp_path))
    assert len(ours) == 240 and ours == exported and load_model(tmp_path).usage["length"] == 32


@pytest.mark.outside
@pytest.mark.parametrize(
    ("preset", "kind", "auto"),
    [
        ("toy", "classify", "SequenceClassification"),
        ("toy", "qa", "QuestionAnswering"),
        ("modern:toy", "regress", "SequenceClassification"),
        ("modern:toy", "tag", "TokenClassification"),
        ("modern:toy", "qa", "QuestionAnswering"),
    ],
)
def test_a_tuned_model_exports_to_its_auto_class(files, tmp_path, preset, kind, auto):
    import transformers

    finetune(small_run(preset), kind, tmp_path / "run", data=files[kind], settings=QUICK | {"train.steps": 10})
    export(tmp_path / "run", tmp_path / "out")
    theirs, info = getattr(transformers, f"AutoModelFor{auto}").from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not info["missing_keys"] and not info["unexpected_keys"]
    assert_same_outputs(
        load_model(tmp_path / "run"), theirs, transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    )
    assert (
        load_model(tmp_path / "out").head.kind == kind
        and os.path.dirname(files[kind]) not in (tmp_path / "out/README.md").read_text()
    )


@pytest.mark.outside
def test_a_published_tagger_finds_the_pipelines_entities(corpora):
    import transformers

    lines = (corpora / "native/bert-sample_text.txt").read_text().splitlines()
    texts = [*filter(None, lines[1:]), "Angela Merkel met Hugging Face's staff in New-York (U.S.A.), near Reykjavík."]
    pipeline = transformers.pipeline("ner", "dslim/bert-base-NER", aggregation_strategy="first")
    theirs = [[(x["start"], x["end"], x["entity_group"]) for x in row] for row in pipeline(texts)]
    ours = predict("dslim/bert-base-NER", texts)["predictions"]
    assert [[(x["start"], x["end"], x["type"]) for x in row["entities"]] for row in ours] == theirs
    assert sum(map(len, theirs)) > 15


def test_leaving_unused_tokens_out_of_the_step_changes_no_weight(files, tmp_path, monkeypatch):
    settings = {"train.steps": 12, "train.weight_decay": 5, "train.learning_rate": 1e-3, "train.layer_decay": 0.7}
    finetune(small_run(), "classify", tmp_path / "short", data=files["classify"], settings=settings)
    monkeypatch.setattr(lessons, "_used_ids", lambda ids: np.arange(512))
    finetune(small_run(), "classify", tmp_path / "whole", data=files["classify"], settings=settings)
    short, whole, start = (flatten(load_model(x).params) for x in (tmp_path / "short", tmp_path / "whole", small_run()))
    for name, weight in whole.items():
        np.testing.assert_allclose(short[name], weight, atol=2e-6, err_msg=name)
    assert np.abs(whole["embeddings.tokens"]).mean() < 0.99 * np.abs(start["embeddings.tokens"]).mean()


def test_each_layer_down_moves_less(files, tmp_path):
    """Adam's first step moves a weight by its learning rate."""
    settings = {"train.steps": 1, "train.weight_decay": 0, "train.learning_rate": 0.01, "train.layer_decay": 0.7}
    finetune(small_run(), "classify", tmp_path, data=files["classify"], settings=settings)
    tuned, start = (flatten(load_model(x).params) for x in (tmp_path, small_run()))
    names = "task.output.bias", "encoder.block_0.down.bias", "embeddings.norm.bias"
    assert [np.abs(tuned[name] - start.get(name, 0)).max() for name in names] == pytest.approx(
        [0.01, 0.007, 0.0049], rel=0.02
    )


def test_a_frozen_head_leaves_the_encoder_alone_and_reads_it_once(files, tmp_path, monkeypatch):
    reads, read = [], type(model := load_model(small_run())).read
    monkeypatch.setattr(type(model), "read", lambda self, *x, **y: reads.append(x[1]) or read(self, *x, **y))
    result = finetune(model, "tag", tmp_path, data=files["tag"], frozen=True, layers=(0, -1), seeds=2, settings=QUICK)
    assert result["metrics"]["f1"] > 0.9 and reads.count("features") == 1
    np.testing.assert_equal(load_model(tmp_path / "seed-1").params["encoder"], model.params["encoder"])
    [entity] = predict(tmp_path, ["boat Ben goat"])["predictions"][0]["entities"]
    assert (entity["text"], entity["type"], entity["start"]) == ("Ben", "PER", 5)
    with pytest.raises(UserError, match="frozen"):
        export(tmp_path, tmp_path / "out")


def test_too_little_room_for_features_is_known_first(files, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1000, 900, 100))
    with pytest.raises(UserError, match="TMPDIR"):
        finetune(small_run(), "tag", tmp_path, data=files["tag"], frozen=True)


@pytest.mark.parametrize("settings", [{"objective__token": "clm"}, {"model__block": "cbow"}])
def test_no_arm_pools_a_token_that_cannot_see_the_text(files, tmp_path, settings):
    settings |= {"objective__sentence": "none"} | ({"model__window": 1} if "model__block" in settings else {})
    assert (
        finetune(small_run(**settings), "classify", tmp_path, data=files["classify"], settings=QUICK)["metrics"][
            "accuracy"
        ]
        > 0.9
    )


def test_a_trained_pooler_is_no_advantage(tuned, files, tmp_path):
    model, before = load_model(small_run()), tuned("classify")
    compiled = step.updater.cache_info().currsize
    without = dataclasses.replace(model, params={name: x for name, x in model.params.items() if name != "sentence"})
    finetune(without, "classify", tmp_path, data=files["classify"], settings=QUICK)
    assert (
        logged(tmp_path / "seed-0") == logged(before[0] / "seed-0") and step.updater.cache_info().currsize == compiled
    )


def test_a_stopped_run_resumes_and_more_seeds_add_to_it(tuned, files, tmp_path, monkeypatch, capsys):
    def stop_once(*_):
        monkeypatch.undo()
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("bert_jax.training.journal.Logs.write", stop_once)
    with pytest.raises(Stopped):
        finetune(small_run(), "classify", tmp_path, data=files["classify"], settings=QUICK)
    with pytest.raises(UserError, match="has not finished"):
        predict(tmp_path, ["Ann"])
    command = [
        "finetune",
        f"--model={small_run()}",
        "--task=classify",
        f"--data={files['classify']}",
        f"--workdir={tmp_path}",
    ]
    command += [f"--config.{name}={value}" for name, value in QUICK.items()]
    assert run([*command, "--seeds=2"]) == 0 and "mean ± SD of 2 seeds" in capsys.readouterr().out
    np.testing.assert_equal(load_model(tmp_path).params, load_model(tuned("classify")[0]).params)
    assert logged(tmp_path / "seed-0") != logged(tmp_path / "seed-1") and not list(tmp_path.glob("*/checkpoints"))
    for other, message in (("--frozen", "head differs"), ("--config.train.batch_size=8", "32 there and 8 here")):
        assert run([*command, other]) == 2 and message in capsys.readouterr().err


def test_hidden_labels_get_predictions_and_no_score(files, tmp_path):
    (tmp_path / "test.csv").write_text("text,label\nAnn boat,-1\nBen boat,-1\n")
    result = finetune(
        small_run(), "classify", tmp_path / "run", train=files["classify"], eval=tmp_path / "test.csv", settings=QUICK
    )
    predictions = map(json.loads, (tmp_path / "run/seed-0/predictions.jsonl").read_text().splitlines())
    assert result["metrics"] == {} and [row["label"] for row in predictions] == ["=girl", "boy"]


def test_predict_writes_a_row_for_each_row_and_no_formula(tuned, tmp_path, capsys):
    (tmp_path / "new.csv").write_text('id;Text\n1;=Eva boat\n2;\n3;"Tom\ndrum' + " wall" * 200 + '"\n')
    command = ["predict", f"--model={tuned('classify')[0]}", f"--data={tmp_path}/new.csv"]
    assert run([*command, f"--out={tmp_path}/out.csv"]) == 0
    assert "3 rows: 1 cut short, 1 with no text" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "out.csv").open(newline="")))
    assert [(row["text"][:10], row["label"]) for row in rows[:2]] == [("'=Eva boat", "'=girl"), ("", "")] and len(
        rows
    ) == 3
    assert run([*command, f"--out={tmp_path}/new.csv"]) == 2
    assert run([*command, "--text_column=txet"]) == 2 and "txet" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tune, _: tune(settings={"mask.rate": 0.3}), "no setting of fine-tuning"),
        (lambda tune, _: tune(settings={"data.length": 513}), "more than this model's 512"),
        (lambda tune, _: tune(layers=(1,)), "Add --frozen"),
        (lambda tune, _: tune(frozen=True, layers=(5,)), "no layer 5"),
        (lambda tune, _: tune(seeds=0), "--seeds"),
        (lambda tune, _: tune(workdir=small_run()), "holds a pre-training run"),
        (lambda _, tuned: predict(small_run(), ["a"]), "no head"),
        (lambda _, tuned: predict(tuned("classify")[0], [("a", "b")]), "single texts"),
        (lambda _, tuned: predict(tuned("classify")[0], [3]), "Each row must be"),
    ],
)
def test_mistakes(files, tuned, tmp_path, call, message):
    def tune(workdir=tmp_path, **options):
        finetune(small_run(), "classify", workdir, data=files["classify"], **options)

    with pytest.raises(UserError, match=message):
        call(tune, tuned)


@pytest.mark.parametrize(
    "block, width, rate", [("bert", 128, 3e-4), ("bert", 768, 3e-5), ("modern", 128, 1e-3), ("modern", 768, 1e-4)]
)
def test_the_default_rate_follows_the_width_and_the_block(block, width, rate):
    config = Task("sst2").config("classify", ModelConfig(block=block, width=width), 512, 128)
    assert config.train.learning_rate == rate
