"""Checks a config and fills in what is derived, after every override, so that nothing derived goes stale."""

import dataclasses
import math
import os
from typing import Any

from ml_collections import ConfigDict

from bert_jax.config.schema import FIELDS, PAIR_FORMATS, Config, flatten, frozen, nest
from bert_jax.errors import UserError, suggest

_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
_TYPE_NAMES: dict[Any, str] = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
SENTENCE_FORMATS = {  # the first of each is what `auto` becomes
    "nsp": ("random_pairs", "sentence_pairs"),
    "sop": ("swapped_pairs",),
    "none": ("doc_sentences", "full_sentences", *PAIR_FORMATS),
}


def parse(name: str, value: Any) -> Any:
    """The field's value in its own type, from a flag's text or a Python value."""
    if name not in FIELDS:
        raise UserError(f"There is no setting '{name}'. {suggest(name, FIELDS)}")
    kind, rules = FIELDS[name].type, FIELDS[name].metadata
    try:
        parsed = _convert(value, kind)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.") from None
    if rules["allowed"] and (parsed := parsed.lower()) not in rules["allowed"]:
        raise UserError(f"{name} cannot be '{value}'. Choose from: {', '.join(rules['allowed'])}.")
    if rules["within"] and not _is_within(parsed, rules["within"]):
        is_percent = parsed > 1 and rules["within"][-2] == "1" and _is_within(parsed / 100, rules["within"])
        hint = f" For {parsed:g}%, write {parsed / 100:g}." if is_percent else ""
        raise UserError(f"{name} must lie in {rules['within']}, not {value}.{hint}")
    return "/".join(f"{100 * share:g}" for share in shares(parsed)) if name == "mask.shares" else parsed


def _convert(value: Any, kind: Any) -> Any:
    if kind is str:
        return os.fspath(value)
    if kind is bool:
        return _TRUTHS[str(value).lower()]
    number = float(str(value))  # through text, so that True is no number; through float, so that 1e5 is whole
    if kind is int and not number.is_integer():
        raise ValueError(value)
    return kind(number)


def _is_within(number: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    return low < number < high or (number == low and interval[0] == "[") or (number == high and interval[-1] == "]")


def shares(text: str) -> tuple[float, float, float]:
    """ "80/10/10" as the shares of targets shown as [MASK], as a random token and unchanged."""
    try:
        masked, random, kept = (float(part) / 100 for part in text.split("/"))
        if min(masked, random, kept) >= 0 and math.isclose(masked + random + kept, 1):
            return masked, random, kept
    except ValueError:
        pass
    raise UserError(f"mask.shares must be three percentages that add up to 100, such as 80/10/10, not '{text}'.")


def moot_settings(config: ConfigDict) -> dict[str, tuple[Any, str]]:
    """The settings that could have no effect in this config: name -> (its neutral value, the cause)."""
    masking = [name for name in FIELDS if name.startswith("mask.")]
    rules = [  # settings, the field that they depend on, and whether it leaves them without effect
        (["data.vocab_size", "data.lowercase", "data.dictionary"], "data.tokenizer", config.data.tokenizer != "train"),
        (["data.dictionary"], "data.language", config.data.language != "ja"),
        (["data.short_rows"], "data.format", config.data.format == "sentence_pairs"),
        (["mask.max_words"], "mask.unit", config.mask.unit in ("token", "word")),
        (["mask.random_tokens"], "mask.shares", not shares(config.mask.shares)[1]),
        (["objective.generator_size", "objective.rtd_weight"], "objective.token", config.objective.token != "rtd"),
        ([*masking, "objective.sentence"], "objective.token", config.objective.token == "clm"),
        (["model.window"], "model.block", config.model.block != "cbow"),
        (["model.positions", "model.segments", "model.activation"], "model.block", config.model.block != "bert"),
        (["model.share_layers", "objective.sentence"], "model.block", config.model.block == "cbow"),
        (["train.layer_decay"], "model.share_layers", config.model.share_layers),
        (["train.decay"], "train.schedule", config.train.schedule != "wsd"),
    ]
    return {
        name: ("none" if name == "objective.sentence" else FIELDS[name].default, f"{cause}={config[cause]}")
        for names, cause, is_moot in rules
        if is_moot
        for name in names
    }


def resolve(config: ConfigDict) -> Config:
    """The frozen, checked form that the rest of the code reads. No `auto` is left, bar the device's precision."""
    values = {name: parse(name, value) for name, value in flatten(config.to_dict()).items()}
    for name, (neutral, cause) in moot_settings(config).items():
        if values[name] != neutral:
            raise UserError(f"{name}={values[name]} means nothing with {cause}. Change that, or set {name}={neutral}.")
    resolved = frozen(nest(values | _derived(values)))
    _refuse_conflicts(resolved)
    return resolved


def _derived(values: dict[str, Any]) -> dict[str, Any]:
    width, block = values["model.width"], values["model.block"]
    automatic = {
        "data.format": SENTENCE_FORMATS[values["objective.sentence"]][0],
        "mask.max_words": {"ngram": 3, "span": 10}.get(values["mask.unit"], 0),
        "model.heads": default_heads(width),
        "model.feed_forward": default_feed_forward(width, block),
        "model.embedding_width": width,
        "model.init_std": (2 * width) ** -0.5,
        "model.norm_epsilon": 1e-5 if block == "modern" else 1e-12,
        "exam.length": values["data.length"],
    }
    derived = {name: value for name, value in automatic.items() if values[name] in (0, "auto")}
    if values["mask.final_rate"] == values["mask.rate"]:
        derived["mask.final_rate"] = 0.0
    if block == "cbow":  # it has no blocks, whatever size they were given
        derived |= {"model.layers": 0, "model.heads": 0, "model.feed_forward": 0, "model.attention_dropout": 0.0}
    return derived


def with_steps(config: Config, steps_per_epoch: float) -> Config:
    """Turns epochs into steps. Where a config file sets both, training ends at whichever comes first."""
    train = config.train
    steps = min(filter(None, (train.steps, math.ceil(train.epochs * steps_per_epoch))))
    return dataclasses.replace(config, train=dataclasses.replace(train, steps=steps))


def default_heads(width: int) -> int:
    return max(1, width // 64)


def default_feed_forward(width: int, block: str) -> int:
    """A gated layer has three matrices instead of two, so two thirds of the size keeps its cost the same."""
    return 64 * math.ceil(width / 24) if block == "modern" else 4 * width


def _refuse_conflicts(config: Config) -> None:
    data, objective, model, train = config.data, config.objective, config.model, config.train
    formats = SENTENCE_FORMATS[objective.sentence]
    length = max(data.length, config.exam.length)
    head_sizes_divide = model.heads * (2 if model.block == "modern" else 1)  # rotary positions turn pairs
    conflicts = {
        "data.source is not set. Name your text, as in --config.data.source='corpus/*.txt'.": not data.source,
        f"objective.sentence={objective.sentence} needs data.format={' or '.join(formats)}, not {data.format}.": (
            data.format not in formats
        ),
        "objective.span_boundary needs objective.token=mlm, and mask.unit=span or ngram.": (
            objective.span_boundary and (objective.token != "mlm" or not config.mask.max_words)
        ),
        "model.block=cbow needs objective.token=mlm.": model.block == "cbow" and objective.token != "mlm",
        f"Rows of {length} tokens (data.length, exam.length) need model.positions={length} or more.": (
            model.block == "bert" and length > model.positions
        ),
        "exam.length must be 8 or more.": config.exam.length < 8,
        f"model.width={model.width} must be a multiple of {head_sizes_divide} for model.heads={model.heads}.": (
            model.heads and model.width % head_sizes_divide
        ),
        "train.steps is 0. Set train.steps or train.epochs.": not train.steps and not train.epochs,
        f"train.batch_size={train.batch_size} must be a multiple of train.micro_batches={train.micro_batches}.": (
            train.batch_size % train.micro_batches
        ),
        "train.warmup and train.decay add up to more than 1. Lower one.": (
            train.schedule == "wsd" and train.warmup + train.decay > 1
        ),
    }
    for message, is_broken in conflicts.items():
        if is_broken:
            raise UserError(message)
