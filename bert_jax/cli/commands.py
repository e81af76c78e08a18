"""Each command: its flags, its one library call, and its result as JSON and as text."""

from collections.abc import Callable
from typing import Any, NamedTuple

import bert_jax
from bert_jax.cli import display
from bert_jax.errors import UserError


class Outcome(NamedTuple):
    data: dict[str, Any]
    text: str
    status: int = 0


class Command(NamedTuple):
    help: str
    flags: tuple[str, ...]  # "config" brings every --config.FIELD with it
    run: Callable[[Any, dict[str, Any], list[str]], Outcome]  # (flags, settings, arguments)
    arguments: str = ""


def _config(flags: Any, settings: dict[str, Any]) -> Any:
    return bert_jax.load_config(flags.config or "mini", settings)


def _prepare(flags: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    summary = bert_jax.prepare(_config(flags, settings), flags.cache_dir)
    return Outcome(summary, display.store(summary))


def _preview(flags: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    preview = bert_jax.preview(_config(flags, settings), flags.rows, flags.cache_dir)
    return Outcome(preview, display.rows(preview))


def _pretrain(flags: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    result = bert_jax.pretrain(_config(flags, settings), flags.workdir, flags.cache_dir)
    return Outcome(result, display.run(result, flags.workdir))


def _sweep(flags: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    vary: dict[str, list[str]] = {}
    for axis in flags.vary:
        name, _equals, values = axis.removeprefix("config.").partition("=")
        if not values or name in vary:
            raise UserError(f"--vary={axis}: give each field once, with its values, as in --vary=mask.rate=0.15,0.4.")
        vary[name] = [value.strip() for value in values.split(",")]
    report = bert_jax.sweep(flags.workdir, flags.experiment, flags.config, settings, vary, flags.seeds, flags.cache_dir)
    data = report.to_json()
    return Outcome(data, report.text, status=int(any(arm["failed"] for arm in data["arms"])))


def _report(flags: Any, _: dict[str, Any], folders: list[str]) -> Outcome:
    report = bert_jax.report(*folders, out=flags.out, allow=flags.allow)
    return Outcome(report.to_json(), report.text)


COMMANDS = {
    "sweep": Command(
        "train every arm of an experiment with several seeds, and compare them",
        ("workdir", "experiment", "vary", "seeds", "config", "cache_dir"),
        _sweep,
    ),
    "pretrain": Command("train one model, or resume it", ("workdir", "config", "cache_dir"), _pretrain),
    "preview": Command(
        "show rows as the model sees them, and realised rates", ("rows", "config", "cache_dir"), _preview
    ),
    "prepare": Command("build only the tokenizer and the token store", ("config", "cache_dir"), _prepare),
    "report": Command("compare the runs of a sweep, or several runs", ("out", "allow"), _report, "FOLDER..."),
}
