"""The model card of an export. It is made to be published, so it names files but never says where they lay."""

import json
import os
import re
from typing import Any

from bert_jax.config.schema import flatten
from bert_jax.pretrained.model import Model
from bert_jax.pretrained.settings import architecture

_MODELS = ("tokenizer", "start_from", "name")
_PATHS = (*_MODELS, "source", "data", "train", "eval")
_HEADS = {
    "generator": "ELECTRA's generator",
    "detector": "the head that detects replaced tokens",
    "boundary": "the span boundary head",
    "sentence": "the sentence head",
}


def model_card(model: Model, title: str, left_out: list[str]) -> str:
    record = model.record
    lines = ["---", "library_name: transformers", "tags: [bert_jax]", "---", "", f"# {_as_text(title)}", ""]
    step = f" after {record['step']:,} steps of {'fine-tuning' if model.head else 'pre-training'}" if record else ""
    lines.append(f"A `{architecture(model)}`, exported by bert_jax{step}.")
    if left_out:
        lines.append(f"Left out, for it has no place there: {' and '.join(_HEADS[name] for name in left_out)}.")
    if record.get("data", {}).get("synthetic"):
        lines.append("Its training text is synthetic.")
    if not record:
        return "\n".join([*lines, *_section("Origin", {"name": model.name})]) + "\n"

    settings = flatten(record["config"])
    data = record.get("task") or {"source": settings["data.source"]}
    lines += _section("Data", data | record["data"] | {"start_from": record.get("start", {}).get("name", "")})
    if record["metrics"]:
        lines += ["", "## Scores", "", f"On {'its evaluation rows' if model.head else 'held-out documents'}.", ""]
        lines += ["| Score | Value |", "|---|---|", *(f"| `{k}` | {x:.4f} |" for k, x in record["metrics"].items())]
    else:
        lines += ["", "## Scores", "", "None were measured at this step."]
    used = ("seed", "model.", "train.", "data.length") if model.head else ("",)
    return "\n".join(lines + _section("Config", {k: x for k, x in settings.items() if k.startswith(used)})) + "\n"


def _section(title: str, values: dict[str, Any]) -> list[str]:
    """Indented as code, where no text can become markup."""
    shown = {
        key: _unplaced(key, x) if key.split(".")[-1] in _PATHS and isinstance(x, str) else x
        for key, x in values.items()
    }
    return [
        "",
        f"## {title}",
        "",
        *(f"    {k}: {json.dumps(x, ensure_ascii=False)}" for k, x in shown.items() if x != ""),
    ]


def _unplaced(key: str, paths: str) -> str:
    """A hub name, OWNER/MODEL, stays whole. A path keeps only its last part."""
    if key.endswith(_MODELS) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", paths) and not os.path.exists(paths):
        return paths
    return ",".join(os.path.basename(path.rstrip("/")) for path in paths.split(","))


def _as_text(title: str) -> str:
    return "".join(letter if letter.isalnum() or letter in " -." else f"&#{ord(letter)};" for letter in title)
