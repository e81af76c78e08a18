import dataclasses
import json

import numpy as np
import pytest
import safetensors.numpy
from peer import TEXTS, assert_same_outputs
from support import network_and_batch, small_run

from bert_jax import UserError, export, load_model, predict
from bert_jax.cli.main import run
from bert_jax.objectives.task import Head
from bert_jax.pretrained.families import nearest_family

STEPS = {"train__checkpoint_every": 3, "train__keep_checkpoints": 0}


def untrained(preset="toy", **settings):
    """What a run of this config would load as, with every weight random."""
    network, params, _ = network_and_batch(preset, vocab_size=512, **settings)
    token = "rtd" if network.generator else "clm" if network.causal else "mlm"
    changes = {"config": network.config, "params": params, "causal": network.causal}
    return dataclasses.replace(load_model(small_run()), family=nearest_family(network.config, token, None), **changes)


@pytest.mark.outside
@pytest.mark.parametrize(
    ("preset", "settings", "auto", "left_out"),
    [
        ("toy", {}, "AutoModelForMaskedLM", []),
        ("toy", {"model__embedding_width": 24}, "AutoModelForMaskedLM", ["sentence"]),
        ("toy", {"objective__token": "clm"}, "AutoModelForCausalLM", []),
        ("albert:toy", {}, "AutoModelForMaskedLM", []),
        ("albert:toy", {"model__embedding_width": 24, "model__activation": "gelu_tanh"}, "AutoModelForMaskedLM", []),
        ("spanbert:toy", {}, "AutoModelForMaskedLM", ["boundary"]),
        ("electra:toy", {}, "AutoModelForPreTraining", ["generator"]),
        ("modern:toy", {"model__layers": 4}, "AutoModelForMaskedLM", []),
        ("modern:toy", {"objective__token": "clm"}, "AutoModelForCausalLM", []),
        ("modern:toy", {"objective__token": "rtd"}, "AutoModel", ["detector", "generator"]),
    ],
)
def test_transformers_loads_every_recipe_whole(tmp_path, preset, settings, auto, left_out):
    import transformers

    model = untrained(preset, **settings)
    assert export(model, tmp_path)["left_out"] == left_out
    theirs, info = getattr(transformers, auto).from_pretrained(tmp_path, output_loading_info=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert not info["missing_keys"] and not info["mismatched_keys"]
    assert_same_outputs(model, theirs, tokenizer, [*TEXTS, "Ann planted seeds. " * 40])  # past ModernBERT's window
    np.testing.assert_allclose(load_model(tmp_path).sentence_vectors(TEXTS), model.sentence_vectors(TEXTS), atol=1e-6)


@pytest.mark.parametrize(
    ("preset", "settings", "reason"),
    [
        ("toy", {"model__block": "cbow"}, "averages nearby embeddings"),
        ("modern:toy", {"model__share_layers": True}, "neither shares layers"),
        ("albert:toy", {"objective__token": "clm"}, "left to right"),
        ("electra:toy", {"model__activation": "gelu_tanh"}, "exact GELU"),
    ],
)
def test_what_has_no_counterpart_is_refused(tmp_path, preset, settings, reason):
    with pytest.raises(UserError, match=reason):
        export(untrained(preset, **settings), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_any_kept_step_exports_with_a_true_card(tmp_path, capsys):
    workdir = small_run(**STEPS)
    for step in (3, 6):
        assert run(["export", f"--model={workdir}", f"--step={step}", f"--out={tmp_path}/{step}"]) == 0
        back, held = load_model(tmp_path / str(step)), load_model(workdir / "checkpoints" / str(step))
        np.testing.assert_equal(back.params, held.params)
    assert load_model(tmp_path / "3").fingerprint != load_model(tmp_path / "6").fingerprint
    early, last = ((tmp_path / step / "README.md").read_text() for step in "36")
    loss = json.loads((workdir / "result.json").read_text())["metrics"]["mlm_loss"]
    assert f"| `mlm_loss` | {loss:.4f} |" in last and "mlm_loss" not in early and "after 3 steps" in early
    assert all(words in last for words in ("builtin:stories", "synthetic", "mask.rate: 0.15"))
    assert run(["export", f"--model={workdir}", "--step=4", f"--out={tmp_path}/4"]) == 2
    assert "It has: 3, 6" in capsys.readouterr().err
    with pytest.raises(UserError, match="names one step, and --step=6 another"):
        export(workdir / "checkpoints/3", tmp_path / "other", step=6)


@pytest.fixture(scope="module")
def classifier():
    """It pools the mean, as Transformers' ModernBERT can."""
    model, random = untrained("modern:toy"), np.random.default_rng(0)
    head = {
        "hidden": {"kernel": random.standard_normal((64, 64), np.float32)},
        "norm": {"scale": np.ones(64, np.float32)},
        "output": {"kernel": random.standard_normal((64, 2), np.float32) / 8, "bias": np.zeros(2, np.float32)},
    }
    params = {part: model.params[part] for part in ("embeddings", "encoder")} | {"task": head}
    return dataclasses.replace(model, params=params, head=Head("classify", ("a", "b"), "gelu_norm", pools_mean=True))


def test_a_head_that_pools_the_mean_still_does_after_an_export(classifier, tmp_path):
    export(dataclasses.replace(classifier, record={}), tmp_path)
    assert predict(tmp_path, TEXTS) == predict(classifier, TEXTS)


def test_a_model_is_never_shown_single_texts_framed_as_pairs(classifier):
    assert predict(classifier, ["Ann", ("Ben", " ")])["predictions"] == [
        *predict(classifier, ["Ann"])["predictions"],
        {},
    ]
    mixed = ["Ann", ("Ben", "left")]
    with pytest.raises(UserError, match="others are pairs"):
        predict(classifier, mixed)
    with pytest.raises(UserError, match="trained on single texts"):
        predict(dataclasses.replace(classifier, usage={"pairs": False}), mixed)


def test_a_card_does_not_say_where_files_lay(tmp_path):
    model = load_model(small_run())
    model.record["config"]["data"]["source"] = "/home/secret/<b>wiki.txt,gs://secret/more.txt,secret/own.txt"
    export(model, tmp_path)
    assert "secret" not in (card := (tmp_path / "README.md").read_text()) and '    source: "<b>wiki.txt,' in card


def test_an_export_overwrites_nothing():
    with pytest.raises(UserError, match="already holds"):
        export(small_run(), small_run())


def rewrite(folder, tensors=lambda x: x, **settings):
    weights, config = folder / "model.safetensors", folder / "config.json"
    safetensors.numpy.save_file(tensors(safetensors.numpy.load_file(weights)), weights)
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))


def test_old_names_and_repeated_tensors_give_the_same_model(tmp_path):
    def aged(tensors):
        old = {k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): x for k, x in tensors.items()}
        old["cls.predictions.decoder.weight"] = old["bert.embeddings.word_embeddings.weight"].copy()
        old["cls.predictions.decoder.bias"] = old.pop("cls.predictions.bias")
        return old | {"bert.embeddings.position_ids": np.arange(512)}

    export(model := untrained(), tmp_path)
    rewrite(tmp_path, aged)
    np.testing.assert_equal(load_model(tmp_path).params, model.params)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 3}, "lacks the tensor bert.encoder.layer.2"),
        ({"num_hidden_layers": 1}, "does not explain, such as bert.encoder.layer.1"),
        ({"tensors": lambda x: {k: v for k, v in x.items() if "transform.dense" not in k}}, "lacks the tensor cls"),
        (
            {"tensors": lambda x: x | {"cls.predictions.decoder.weight": np.ones((512, 64))}},
            "other than its embeddings",
        ),
        ({"intermediate_size": 64}, "does not have the shape"),
        ({"vocab_size": 500}, "has 512 tokens, and its weights only 500"),
        ({"hidden_size": "wide"}, "whole number"),
        ({"hidden_act": "relu"}, "hidden_act=relu"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"model_type": "gpt2"}, "is a gpt2 model"),
        ({"model_type": "modernbert"}, "sliding windows"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(tmp_path, change, message):
    export(untrained(), tmp_path)
    rewrite(tmp_path, **change)
    with pytest.raises(UserError, match=message):
        load_model(tmp_path)


def test_missing_or_unreadable_weights_are_named(tmp_path, monkeypatch):
    export(small_run(), tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="model.safetensors cannot be read"):
        load_model(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(UserError, match="pip install torch"):
        load_model(tmp_path)
    (tmp_path / "pytorch_model.bin").unlink()
    with pytest.raises(UserError, match="has no weights"):
        load_model(tmp_path)
