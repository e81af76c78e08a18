"""The same weights and rows in Transformers give the same logits, loss and gradients, in float32."""

import functools
import types

import jax
import numpy as np
import pytest
from support import PAD, network_and_batch

from bert_jax.objectives.replaced_tokens import fill_in
from bert_jax.objectives.sentence import SentenceHead
from bert_jax.objectives.tokens import TokenHead
from bert_jax.pretrained.export import their_weights
from bert_jax.pretrained.model import Model
from bert_jax.training.step import gradients, means

pytestmark = pytest.mark.outside


def exported(family, config):
    """Puts weights, or their gradients, under PyTorch's names."""
    vocabulary = types.SimpleNamespace(pad=PAD)
    return lambda params: their_weights(Model("", family, config, vocabulary, "", 100, params))[0]


def electra_pair(network):
    """The generator has no embeddings of its own."""

    def convert(params):
        parts = {"detector": (network.config, params), "generator": (network.generator, params["generator"])}
        return {
            f"{name}.{k}": x
            for name, (config, own) in parts.items()
            for k, x in exported("electra", config)(own).items()
        }

    return convert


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
    bert = exported("bert", network.config)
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
    bert = exported("bert", network.config)
    model = loaded(transformers.BertForPreTraining(transformers.BertConfig(**sizes(network.config))), bert(params))
    pairs = {"token_type_ids": tensor(batch["segments"]), "next_sentence_label": tensor(batch["sentence_labels"])}
    loss = model(**their_inputs(batch), **pairs).loss
    assert_same_training_signal(model, loss, bert, network, params, batch, {"mlm": 1.0, "sentence": 1.0})


def test_roberta():
    import transformers

    network, params, batch = network_and_batch("roberta:toy", data__short_rows=0.7)
    roberta = exported("roberta", network.config)
    config = transformers.RobertaConfig(**sizes(network.config, max_position_embeddings=514, layer_norm_eps=1e-12))
    model = loaded(transformers.RobertaForMaskedLM(config), roberta(params))
    loss = model(**their_inputs(batch)).loss
    assert_same_training_signal(model, loss, roberta, network, params, batch, {"mlm": 1.0})


def test_albert():
    import transformers

    network, params, batch = network_and_batch("albert:toy", model__embedding_width=24, model__layers=3)
    albert = exported("albert", network.config)
    config = transformers.AlbertConfig(**sizes(network.config, embedding_size=24, hidden_act="gelu"))
    model = loaded(transformers.AlbertForPreTraining(config), albert(params))
    pairs = {"token_type_ids": tensor(batch["segments"]), "sentence_order_label": tensor(batch["sentence_labels"])}
    loss = model(**their_inputs(batch), **pairs).loss
    assert_same_training_signal(model, loss, albert, network, params, batch, {"mlm": 1.0, "sentence": 1.0})


def test_modernbert():
    import transformers

    network, params, batch = network_and_batch("modern:toy", data__format="full_sentences", data__short_rows=0.7)
    modern = exported("modernbert", network.config)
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
    electra = electra_pair(network)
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
