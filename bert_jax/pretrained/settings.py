"""Transformers' config.json, read into our terms and written from them."""

from typing import Any

from bert_jax.config.resolve import parse
from bert_jax.config.schema import ModelConfig
from bert_jax.errors import UserError
from bert_jax.objectives.task import Head
from bert_jax.pretrained.families import FAMILIES, POOLED_KINDS, TASK_CLASSES, Family
from bert_jax.pretrained.model import LONGEST_TEXT, Model

Settings = dict[str, Any]

_SIZES = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "feed_forward": "intermediate_size",
    "init_std": "initializer_range",
}
_CLASSIC = {
    "positions": "max_position_embeddings",
    "segments": "type_vocab_size",
    "norm_epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_MODERN = {"norm_epsilon": "norm_eps", "dropout": "mlp_dropout", "attention_dropout": "attention_dropout"}
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "gelu_fast": "gelu_tanh"}
_ROTARY = {"rope_type": "default", "rope_theta": 10_000.0}
# The only values that this encoder can follow. Each is also what Transformers takes when it is absent.
_FIXED = {"position_embedding_type": "absolute", "add_cross_attention": False, "num_hidden_groups": 1}
_FIXED |= {"inner_group_num": 1, "hidden_activation": "gelu", "classifier_activation": "gelu"}


def from_settings(name: str, settings: Settings) -> tuple[str, ModelConfig]:
    """The family and the architecture. Google's own files name no family."""
    kind = settings.get("model_type", "bert")
    if kind not in FAMILIES:
        raise UserError(f"--model: {name} is a {kind} model. These families can be read: {', '.join(FAMILIES)}.")
    family, is_modern = FAMILIES[kind], kind.startswith("modernbert")
    activation = _ACTIVATIONS.get(settings.get("hidden_act", "gelu_new" if kind == "albert" else "gelu"))
    unsupported = [key for key, value in _FIXED.items() if settings.get(key, value) != value]
    unsupported += ["hidden_act"] * (activation not in family.activations)
    if unsupported:
        raise UserError(f"--model: {name} has {unsupported[0]}={settings[unsupported[0]]}, which this encoder lacks.")
    if is_modern and (
        set(settings.get("layer_types", ())) != {"full_attention"}
        or settings.get("rope_parameters", {}).get("full_attention") != _ROTARY
    ):
        raise UserError(
            f"--model: {name} has sliding windows or rotary positions that the `modern` block lacks. "
            "Of ModernBERT checkpoints, only those that `export` writes can be read."
        )
    keys = _SIZES | (_MODERN if is_modern else _CLASSIC)
    try:
        values = {ours: parse(f"model.{ours}", settings[theirs]) for ours, theirs in keys.items() if theirs in settings}
    except UserError as error:
        raise UserError(f"--model: {name}/config.json: {error}") from None
    if missing := [keys[ours] for ours in ("layers", "width", "heads", "feed_forward") if ours not in values]:
        raise UserError(f"--model: {name}/config.json has no {missing[0]}. Name a model that Transformers saved.")
    if family.skips_positions:
        values["positions"] = values.get("positions", 512) - settings.get("pad_token_id", 1) - 1
    values["embedding_width"] = (
        settings.get("embedding_size", 128) if "encoder.projection" in family.stem else values["width"]
    )
    defaults: Settings = {"norm_epsilon": 1e-5 if is_modern else 1e-12, "activation": activation}
    return kind, ModelConfig("modern" if is_modern else "bert", share_layers=kind == "albert", **defaults | values)


def head_of(name: str, settings: Settings, family: Family) -> Head | None:
    """The fine-tuned head that `architectures` declares."""
    declared = (settings.get("architectures") or [""])[0]
    if not (kind := next((kind for kind, ending in TASK_CLASSES.items() if declared.endswith(ending)), None)):
        return None
    if settings.get("problem_type") == "multi_label_classification":
        raise UserError(f"--model: {name} gives several labels to a text, and tasks here have one. Use its base model.")
    named = {int(number): label for number, label in settings.get("id2label", {}).items()}
    labels = tuple(str(named.get(n, f"LABEL_{n}")) for n in range(len(named) or settings.get("num_labels", 2)))
    kind = "regress" if kind == "classify" and len(labels) == 1 else kind
    pools_mean = kind in POOLED_KINDS and settings.get("classifier_pooling") == "mean"
    fitted = settings.get("bert_jax", {}).get("head", {})
    return Head(kind, labels if kind in ("classify", "tag") else (), family.hidden(kind), pools_mean, **fitted)


def to_settings(model: Model) -> Settings:
    family, config, vocabulary = FAMILIES[model.family], model.config, model.vocabulary
    keys = _SIZES | (_MODERN if config.block == "modern" else _CLASSIC)
    settings = {"architectures": [architecture(model)], "model_type": model.family, "vocab_size": model.vocab_size}
    settings |= {theirs: getattr(config, ours) for ours, theirs in keys.items()}
    settings |= {"pad_token_id": vocabulary.pad, "bos_token_id": vocabulary.cls, "eos_token_id": vocabulary.sep}
    if config.block == "modern":
        settings |= {
            "cls_token_id": vocabulary.cls,
            "sep_token_id": vocabulary.sep,
            "embedding_dropout": config.dropout,
        }
        settings |= {"layer_types": ["full_attention"] * config.layers, "global_attn_every_n_layers": 1}
        settings |= {"rope_parameters": {"full_attention": _ROTARY, "sliding_attention": _ROTARY}}
        settings["max_position_embeddings"] = LONGEST_TEXT
        settings["classifier_pooling"] = "mean" if model.head and model.head.pools_mean else "cls"
    else:
        settings["hidden_act"] = "gelu_new" if config.activation == "gelu_tanh" else "gelu"
        settings["max_position_embeddings"] = config.positions + (vocabulary.pad + 1) * family.skips_positions
    if "encoder.projection" in family.stem:
        settings["embedding_size"] = config.embedding_width
    if model.causal:
        settings["is_decoder"] = True
    if model.head and model.head.kind != "qa":
        labels = model.head.labels or ("score",)
        settings |= {"id2label": dict(enumerate(labels)), "label2id": {label: n for n, label in enumerate(labels)}}
    if model.head and model.head.kind == "regress":
        settings["problem_type"] = "regression"
    fitted = {name: getattr(model.head, name) for name in ("tags_pieces", "longest_answer") if model.head}
    return settings | {"bert_jax": {"usage": model.usage, "head": fitted}}  # what Transformers has no key for


def architecture(model: Model) -> str:
    """The class that has a place for all that is exported."""
    family = FAMILIES[model.family]
    if model.head:
        return family.classes + TASK_CLASSES[model.head.kind]
    if model.predicts_tokens:
        return family.causal_class if model.causal else f"{family.classes}ForMaskedLM"
    return family.classes + ("ForPreTraining" if "detector" in model.params and model.family == "electra" else "Model")
