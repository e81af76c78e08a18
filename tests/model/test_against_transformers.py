"""The same weights and rows in Transformers give the same logits, loss and gradients, in float32."""

import functools

import jax
import numpy as np
import pytest
from support import PAD, network_and_batch

from bert_jax.objectives.replaced_tokens import fill_in
from bert_jax.objectives.sentence import SentenceHead
from bert_jax.objectives.tokens import TokenHead
from bert_jax.training.step import gradients, means

pytestmark = pytest.mark.outside


def layer(name, params, columns=slice(None)):
    """A dense layer or a norm under PyTorch's names."""
    weight = params["kernel"].T if "kernel" in params else params["scale"]
    return {f"{name}.weight": weight[columns]} | ({f"{name}.bias": params["bias"][columns]} if "bias" in params else {})


def embeddings(prefix, params, first_position=0):
    return {
        f"{prefix}.word_embeddings.weight": params["tokens"][:100],
        f"{prefix}.position_embeddings.weight": np.pad(params["positions"], ((first_position, 0), (0, 0))),
        f"{prefix}.token_type_embeddings.weight": params["segments"],
    } | layer(f"{prefix}.LayerNorm", params["norm"])


BERT_BLOCK = (
    "attention.self", "attention.output.dense", "attention.output.LayerNorm",
    "intermediate.dense", "output.dense", "output.LayerNorm",
)  # fmt: skip
ALBERT_BLOCK = ("attention", "attention.dense", "attention.LayerNorm", "ffn", "ffn_output", "full_layer_layer_norm")


def blocks(pattern, encoder, names=BERT_BLOCK):
    tensors = {}
    for depth in range(sum(name.startswith("block_") for name in encoder)):
        block, prefix = encoder[f"block_{depth}"], pattern.format(depth)
        width = len(block["qkv"]["kernel"])
        for index, part in enumerate(("query", "key", "value")):
            tensors |= layer(f"{prefix}.{names[0]}.{part}", block["qkv"], slice(index * width, (index + 1) * width))
        ours = ("attention_out", "attention_norm", "up", "down", "feed_forward_norm")
        for our, their in zip(ours, names[1:], strict=True):
            tensors |= layer(f"{prefix}.{their}", block[our])
    return tensors


def token_head(params, dense, norm, bias):
    return layer(dense, params["transform"]) | layer(norm, params["norm"]) | {bias: params["bias"]}


def bert(params):
    head = ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias")
    return (
        embeddings("bert.embeddings", params["embeddings"])
        | blocks("bert.encoder.layer.{}", params["encoder"])
        | token_head(params["tokens"], *head)
        | layer("bert.pooler.dense", params["sentence"]["pooler"])
        | layer("cls.seq_relationship", params["sentence"]["classifier"])
    )


def roberta(params):
    return (
        embeddings("roberta.embeddings", params["embeddings"], first_position=PAD + 1)
        | blocks("roberta.encoder.layer.{}", params["encoder"])
        | token_head(params["tokens"], "lm_head.dense", "lm_head.layer_norm", "lm_head.bias")
    )


def albert(params):
    return (
        embeddings("albert.embeddings", params["embeddings"])
        | layer("albert.encoder.embedding_hidden_mapping_in", params["encoder"]["projection"])
        | blocks("albert.encoder.albert_layer_groups.{}.albert_layers.0", params["encoder"], ALBERT_BLOCK)
        | token_head(params["tokens"], "predictions.dense", "predictions.LayerNorm", "predictions.bias")
        | layer("albert.pooler", params["sentence"]["pooler"])
        | layer("sop_classifier.classifier", params["sentence"]["classifier"])
    )


def modern(params):
    tensors = {"model.embeddings.tok_embeddings.weight": params["embeddings"]["tokens"][:100]}
    tensors |= layer("model.embeddings.norm", params["embeddings"]["norm"])
    names = {"qkv": "attn.Wqkv", "attention_out": "attn.Wo", "attention_norm": "attn_norm"}
    names |= {"up": "mlp.Wi", "down": "mlp.Wo", "feed_forward_norm": "mlp_norm"}
    for depth in range(2):
        for name, part in params["encoder"][f"block_{depth}"].items():
            tensors |= layer(f"model.layers.{depth}.{names[name]}", part)
    tensors |= layer("model.final_norm", params["encoder"]["final_norm"])
    return tensors | token_head(params["tokens"], "head.dense", "head.norm", "decoder.bias")


def electra(params):
    generator = params["generator"]
    head = (f"generator.generator_{name}" for name in ("predictions.dense", "predictions.LayerNorm", "lm_head.bias"))
    return (
        embeddings("detector.electra.embeddings", params["embeddings"])
        | blocks("detector.electra.encoder.layer.{}", params["encoder"])
        | layer("detector.discriminator_predictions.dense", params["detector"]["transform"])
        | layer("detector.discriminator_predictions.dense_prediction", params["detector"]["classifier"])
        | layer("generator.electra.embeddings_project", generator["encoder"]["projection"])
        | blocks("generator.electra.encoder.layer.{}", generator["encoder"])
        | token_head(generator["tokens"], *head)
    )


def sizes(config, **extra):
    return {
        "vocab_size": 100,
        "hidden_size": config.width,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "intermediate_size": config.feed_forward,
        "pad_token_id": PAD,
    } | extra


def loaded(model, tensors):
    import torch

    weights = dict(model.named_parameters())
    assert weights.keys() == tensors.keys()
    for name, weight in weights.items():
        assert weight.shape == tensors[name].shape
        weight.data = torch.tensor(np.array(tensors[name]))
    return model.eval()


def tensor(values):
    import torch

    return torch.tensor(np.array(values)).long()


def their_inputs(batch, term="mlm"):
    labels = np.full_like(batch["ids"], -100)
    np.put_along_axis(labels, batch["targets"], np.where(batch[f"{term}_weights"], batch["labels"], -100), 1)
    assert (batch["texts"] == 0).any(), "the comparison must include padding"
    return {"input_ids": tensor(batch["ids"]), "attention_mask": tensor(batch["texts"] > 0), "labels": tensor(labels)}


def inner_output(name, network, params, batch):
    _, found = jax.jit(functools.partial(network.apply, capture_intermediates=True))({"params": params}, batch)
    return found["intermediates"][name]["__call__"][0]


def assert_same_training_signal(model, their_loss, convert, network, params, batch, scales):
    grads, sums = jax.jit(gradients, static_argnums=0)(network, params, batch, scales)
    scores = means([sums])
    assert sum(k * scores[f"{term}_loss"] for term, k in scales.items()) == pytest.approx(their_loss.item(), rel=1e-5)
    their_loss.backward()
    ours = convert(jax.device_get(grads))
    for name, weight in model.named_parameters():
        tolerance = 1e-5 * max(scales.values())
        np.testing.assert_allclose(ours[name], weight.grad.numpy(), rtol=1e-3, atol=tolerance, err_msg=name)


def test_bert_logits():
    import transformers

    network, params, batch = network_and_batch()
    model = loaded(transformers.BertForPreTraining(transformers.BertConfig(**sizes(network.config))), bert(params))
    theirs = model(**their_inputs(batch), token_type_ids=tensor(batch["segments"]))
    hidden = inner_output("encoder", network, params, batch)  # at the targets, then at [CLS]
    head = TokenHead(network.config, 100).bind({"params": params["tokens"]})
    logits = head.logits(hidden[:, :-1], params["embeddings"]["tokens"])[:, :100]
    expected = np.take_along_axis(theirs.prediction_logits.detach().numpy(), batch["targets"][..., None], 1)
    np.testing.assert_allclose(logits, expected.reshape(-1, 100), atol=1e-4)
    logits = SentenceHead(network.config).bind({"params": params["sentence"]}).logits(hidden[:, -1])
    np.testing.assert_allclose(logits, theirs.seq_relationship_logits.detach().numpy(), atol=1e-4)


def test_bert():
    import transformers

    network, params, batch = network_and_batch()
    model = loaded(transformers.BertForPreTraining(transformers.BertConfig(**sizes(network.config))), bert(params))
    pairs = {"token_type_ids": tensor(batch["segments"]), "next_sentence_label": tensor(batch["sentence_labels"])}
    loss = model(**their_inputs(batch), **pairs).loss
    assert_same_training_signal(model, loss, bert, network, params, batch, {"mlm": 1.0, "sentence": 1.0})


def test_roberta():
    import transformers

    network, params, batch = network_and_batch("roberta:toy", data__short_rows=0.7)
    config = transformers.RobertaConfig(**sizes(network.config, max_position_embeddings=514, layer_norm_eps=1e-12))
    model = loaded(transformers.RobertaForMaskedLM(config), roberta(params))
    loss = model(**their_inputs(batch)).loss
    assert_same_training_signal(model, loss, roberta, network, params, batch, {"mlm": 1.0})


def test_albert():
    import transformers

    network, params, batch = network_and_batch("albert:toy", model__embedding_width=24, model__layers=3)
    config = transformers.AlbertConfig(**sizes(network.config, embedding_size=24, hidden_act="gelu"))
    model = loaded(transformers.AlbertForPreTraining(config), albert(params))
    pairs = {"token_type_ids": tensor(batch["segments"]), "sentence_order_label": tensor(batch["sentence_labels"])}
    loss = model(**their_inputs(batch), **pairs).loss
    assert_same_training_signal(model, loss, albert, network, params, batch, {"mlm": 1.0, "sentence": 1.0})


def test_modernbert():
    import transformers

    network, params, batch = network_and_batch("modern:toy", data__format="full_sentences", data__short_rows=0.7)
    rope = {kind: {"rope_type": "default", "rope_theta": 10_000.0} for kind in ("full_attention", "sliding_attention")}
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
    config = transformers.ModernBertConfig(
        **sizes(network.config, layer_types=["full_attention"] * 2, rope_parameters=rope, **tokens)
    )
    model = loaded(transformers.ModernBertForMaskedLM(config), modern(params))
    loss = model(**their_inputs(batch)).loss
    assert_same_training_signal(model, loss, modern, network, params, batch, {"mlm": 1.0})


def test_electra():
    import torch
    import transformers

    network, params, batch = network_and_batch("electra:toy", data__format="full_sentences", data__short_rows=0.7)
    # The generator may sample the padding token, whose embedding Transformers would otherwise leave untrained.
    options = {"embedding_size": 64, "pad_token_id": None}
    small, large = (transformers.ElectraConfig(**sizes(c, **options)) for c in (network.generator, network.config))
    detector, generator = transformers.ElectraForPreTraining(large), transformers.ElectraForMaskedLM(small)
    generator.electra.embeddings = detector.electra.embeddings
    generator.generator_lm_head.weight = detector.electra.embeddings.word_embeddings.weight
    model = loaded(torch.nn.ModuleDict({"detector": detector, "generator": generator}), electra(params))

    _, samples = inner_output("generator", network, params, batch)
    ids, is_replaced = fill_in(batch, samples)
    inputs = their_inputs(batch, "generator")
    detected = detector(**inputs | {"input_ids": tensor(ids), "labels": tensor(is_replaced)})
    loss = generator(**inputs).loss + 50 * detected.loss
    assert_same_training_signal(model, loss, electra, network, params, batch, {"generator": 1.0, "rtd": 50.0})
