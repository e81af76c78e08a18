"""Checkpoints that Transformers saved, or that their makers published, give Transformers' outputs."""

import json

import numpy as np
import pytest
from peer import TEXTS, TINY, assert_same_outputs, their_outputs
from support import small_run

from bert_jax import UserError, config_from, export, fill_mask, load_model, pretrain

pytestmark = pytest.mark.outside


def both(name, auto="AutoModelForMaskedLM"):
    import transformers

    return getattr(transformers, auto).from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)


def saved_at_random(folder, class_name, **options):
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(small_run() / "tokenizer")
    kind = getattr(transformers, class_name)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    model = kind(kind.config_class(vocab_size=520, pad_token_id=tokenizer.pad_token_id, **sizes | options))
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize(
    ("name", "texts", "word"),
    [
        (TINY, ["He went to [MASK] and bought a [MASK].", "[MASK] is here"], "school"),
        ("albert/albert-base-v2", ["Paris is the [MASK] of France."], "capital"),
        ("FacebookAI/roberta-base", ["Paris is the [MASK] of France."], "capital"),
        ("FacebookAI/xlm-roberta-base", ["Paris is the [MASK] of France."], "capital"),
        ("google-bert/bert-base-multilingual-cased", ["東京は[MASK]の首都です。"], "国"),
    ],
)
def test_published_models_give_the_same_logits_vectors_and_fillers(name, texts, word):
    import transformers

    model, (theirs, tokenizer) = load_model(name), both(name)
    print(name, assert_same_outputs(model, theirs, tokenizer))
    outputs, batch = their_outputs(theirs, tokenizer, output_hidden_states=True)
    middle = outputs.hidden_states[1] * batch["attention_mask"][..., None]
    np.testing.assert_allclose(model.token_vectors(TEXTS, 1)[0].vectors, middle[0, 1:-1], atol=1e-4)
    means = middle.sum(1) / batch["attention_mask"].sum(1, keepdim=True)
    np.testing.assert_allclose(model.sentence_vectors(TEXTS, 1), means, atol=1e-4)

    pipeline = transformers.pipeline("fill-mask", theirs, tokenizer=tokenizer)
    for text, filled in zip(texts, fill_mask(model, texts)["texts"], strict=True):
        found = pipeline(text.replace("[MASK]", tokenizer.mask_token))
        for ours, expected in zip(filled["masks"], found if text.count("[MASK]") > 1 else [found], strict=True):
            assert [(x["id"], x["token"]) for x in ours] == [(x["token"], x["token_str"].strip()) for x in expected]
            assert [x["probability"] for x in ours] == pytest.approx([x["score"] for x in expected], abs=1e-4)
    likeliest = fill_mask(model, texts[0], top_k=500)["masks"][0]
    chosen = fill_mask(model, texts[0], candidates=[word])["masks"][0][0]
    expected = next(guess for guess in likeliest if guess["token"] == word)
    assert (chosen["id"], chosen["probability"]) == (expected["id"], pytest.approx(expected["probability"], rel=1e-4))


@pytest.mark.parametrize(
    ("class_name", "options"),
    [
        ("BertModel", {"type_vocab_size": 16}),
        ("BertLMHeadModel", {"is_decoder": True}),
        ("BertForQuestionAnswering", {}),
        ("RobertaForSequenceClassification", {"num_labels": 3, "layer_norm_eps": 1e-2}),
        ("XLMRobertaForTokenClassification", {"num_labels": 5, "type_vocab_size": 1}),
        ("AlbertForPreTraining", {"embedding_size": 16}),
        ("AlbertForSequenceClassification", {"embedding_size": 16, "num_labels": 1}),
        ("ElectraForMaskedLM", {"embedding_size": 16}),
        ("ElectraForPreTraining", {"embedding_size": 32}),
        ("ElectraForSequenceClassification", {"embedding_size": 16}),
    ],
)
def test_each_family_and_head_comes_in_and_goes_out_unchanged(tmp_path, class_name, options):
    import safetensors.numpy

    theirs, tokenizer = saved_at_random(tmp_path / "in", class_name, **options)
    if class_name == "AlbertForPreTraining":
        theirs = both(tmp_path / "in")[0]
    model = load_model(tmp_path / "in")
    assert_same_outputs(model, theirs, tokenizer)
    export(model, tmp_path / "out")
    before, after = (safetensors.numpy.load_file(tmp_path / name / "model.safetensors") for name in ("in", "out"))
    before = {k if k in after else f"bert.{k}": x for k, x in before.items() if k in after or "pooler" not in k}
    assert before.keys() == after.keys()
    for name, weight in before.items():
        skipped = "roberta.embeddings.position" in name  # the padding's own position
        np.testing.assert_array_equal(weight[skipped:], after[name][skipped:])


def test_electras_detector_scores_as_theirs_when_training_goes_on(tmp_path):
    from bert_jax.objectives.replaced_tokens import DetectorHead

    theirs, tokenizer = saved_at_random(tmp_path / "in", "ElectraForPreTraining", embedding_size=16)
    model = load_model(tmp_path / "in")
    hidden = model.token_vectors(TEXTS)[0].vectors[None]
    losses = (
        DetectorHead(model.config).apply({"params": model.params["detector"]}, hidden, np.zeros(hidden.shape[:2])).loss
    )
    np.testing.assert_allclose(
        losses[0], np.logaddexp(0, their_outputs(theirs, tokenizer)[0].logits[0, 1:-1].numpy()), atol=1e-4
    )
    with pytest.raises(UserError, match="detect replaced tokens"):
        fill_mask(model, "a [MASK]")
    settings = {"data.source": "builtin:stories", "data.length": 32, "train.steps": 2, "exam.rows": 8}
    assert "rtd_loss" in pretrain(config_from(tmp_path / "in", settings), tmp_path / "run")["metrics_before"]


@pytest.mark.parametrize("layout", ["msgpack", "bin", "shards", "bfloat16"])
def test_other_file_formats(tmp_path, layout):
    import flax
    import torch

    theirs, tokenizer = saved_at_random(tmp_path, "BertForMaskedLM")
    (tmp_path / "model.safetensors").unlink()
    if layout == "bin":
        torch.save(
            {k.replace("Norm.weight", "Norm.gamma"): x for k, x in theirs.state_dict().items()},
            tmp_path / "pytorch_model.bin",
        )
    elif layout == "msgpack":  # as Flax models were saved: nested, with kernels the other way round
        flat = {}
        for name, weight in theirs.named_parameters():
            *path, leaf = name.split(".")
            if leaf == "weight":
                leaf = "scale" if weight.ndim == 1 else "embedding" if "embeddings" in path[-1] else "kernel"
            flat[(*path, leaf)] = weight.detach().numpy().T if leaf == "kernel" else weight.detach().numpy()
        (tmp_path / "flax_model.msgpack").write_bytes(
            flax.serialization.msgpack_serialize(flax.traverse_util.unflatten_dict(flat))
        )
    elif layout == "shards":
        theirs.save_pretrained(tmp_path, max_shard_size="50KB")
    else:
        theirs.bfloat16().save_pretrained(tmp_path)
    assert_same_outputs(load_model(tmp_path), theirs.float(), tokenizer)


def test_a_japanese_checkpoint_in_tohokus_layout_fills_a_mask_and_goes_on(tmp_path):
    import transformers

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "東京",
        "は",
        "日本",
        "の",
        "首都",
        "です",
        "。",
        "ガ",
        "##ス",
    ]
    theirs, _ = saved_at_random(tmp_path / "random", "BertForMaskedLM")
    theirs.save_pretrained(folder := tmp_path / "ja")
    (folder / "vocab.txt").write_text("\n".join(words + [f"語{n}" for n in range(520 - len(words))]) + "\n")
    options = {"do_lower_case": False, "word_tokenizer_type": "mecab", "subword_tokenizer_type": "wordpiece"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    tokenizer = transformers.BertJapaneseTokenizer(
        folder / "vocab.txt", **options, mecab_kwargs={"mecab_dic": "ipadic"}
    )
    expected = transformers.pipeline("fill-mask", theirs.eval(), tokenizer=tokenizer)("東京は[MASK]の首都です。")
    assert [x["id"] for x in fill_mask(folder, "東京は[MASK]の首都です。")["masks"][0]] == [
        x["token"] for x in expected
    ]
    assert config_from(folder).data.language == "ja"
    export(folder, tmp_path / "out")
    assert_same_outputs(load_model(folder), *both(tmp_path / "out"), ["東京は日本の首都です。", "ｶﾞｽ"])


def test_a_published_model_adapts_to_new_text_and_leaves_as_it_came(tmp_path):
    settings = {"data.source": "builtin:stories", "data.length": 32, "train.steps": 20, "exam.rows": 64}
    config = config_from(TINY, settings)
    assert (config.model.width, config.data.tokenizer, config.train.learning_rate) == (128, TINY, 2e-4)
    result = pretrain(config, tmp_path / "run")
    assert result["metrics"]["mlm_loss"] + 0.3 < result["metrics_before"]["mlm_loss"] < 8
    export(tmp_path / "run", tmp_path / "out")
    assert_same_outputs(load_model(tmp_path / "run"), *both(tmp_path / "out"))


def test_roberta_stays_roberta(tmp_path):
    saved_at_random(tmp_path / "in", "RobertaForMaskedLM", type_vocab_size=1, max_position_embeddings=17)
    config = config_from(tmp_path / "in", {"data.source": "builtin:stories", "data.length": 32, "train.steps": 2})
    pretrain(config, tmp_path / "run")
    assert export(tmp_path / "run", tmp_path / "out")["architecture"] == "RobertaForMaskedLM"
    assert_same_outputs(load_model(tmp_path / "run"), *both(tmp_path / "out"))
