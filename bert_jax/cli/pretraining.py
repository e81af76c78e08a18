"""`prepare`, `preview` and `pretrain`."""

import os
import sys
from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, CONFIG, WORKDIR, Command, Flag, Outcome, printable
from bert_jax.config.schema import FIELDS

_COLOURS = {"masked": 33, "random": 31, "unchanged": 32}  # yellow, red, green


def _config(given: Any, settings: dict[str, Any]) -> Any:
    if given.model:
        return bert_jax.config_from(given.model, settings, given.config, given.cache_dir)
    return bert_jax.load_config(given.config or "mini", settings)


def _prepare(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    from bert_jax.text.shares import parse_shard

    shard = None if given.shard is None else parse_shard(given.shard)
    summary = bert_jax.prepare(_config(given, settings), given.cache_dir, shard)
    if shard:
        done = "Built {built:,} of the source's {shares:,} shares; {missing:,} are still missing.".format(**summary)
        return Outcome(summary, f"{done} The next command that needs the store builds any such, and joins them all.")
    lines = [f"Token store{' (synthetic)' if summary['synthetic'] else ''}: {summary['path']}"]
    lines.append(f"Vocabulary: {summary['vocab_size']:,} entries; {summary['unknown_rate']:.3%} of tokens are unknown")
    for split in ("train", "tune", "report"):
        lines.append(f"{split:>8}: " + ", ".join(f"{count:,} {unit}" for unit, count in summary[split].items()))
    if summary["skipped_empty"]:
        lines.append(f"Skipped {summary['skipped_empty']:,} records with no text.")
    if not summary["report"]["tokens"]:
        lines.append("No documents are held out, so runs on this text have no exam.")
    return Outcome(summary, "\n".join(lines))


def _preview(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    preview = bert_jax.preview(_config(given, settings), given.rows, given.cache_dir)
    pair = ("in order", "swapped") if preview["format"] == "swapped_pairs" else ("next", "from another document")
    lines = [f"{preview['format']}. A target reads {{shown→original}}, or {{original}} if it is shown unchanged.", ""]
    for number, row in enumerate(preview["rows"], 1):
        tokens = [printable(token) for token in row["input"]]
        for at in row["targets"]:
            tokens[at] = _target(tokens[at], printable(row["original"][at]), preview["mask_token"])
        label = "" if row["sentence_label"] is None else f", second segment {pair[row['sentence_label']]}"
        lines += [f"Row {number}: {len(tokens)} tokens, {len(row['targets'])} targets{label}", " ".join(tokens), ""]
    rates = ", ".join(f"{name.replace('_', ' ')} {rate:.1%}" for name, rate in preview["rates"].items())
    return Outcome(preview, "\n".join([*lines, f"Realised rates: {rates}", *preview["notes"]]))


def _target(shown: str, original: str, mask_token: str) -> str:
    kind = "unchanged" if shown == original else "masked" if shown == mask_token else "random"
    text = f"{{{original}}}" if kind == "unchanged" else f"{{{shown}→{original}}}"
    has_colour = (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")) and not os.environ.get("NO_COLOR")
    return f"\033[1;{_COLOURS[kind]}m{text}\033[0m" if has_colour else text


def _pretrain(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    result = bert_jax.pretrain(_config(given, settings), given.workdir, given.cache_dir)
    before = {name: f"{score:8.4f} →" for name, score in result.get("metrics_before", {}).items()}
    title = f"Exam, on held-out text{', before and after' if before else ''}:"
    lines = [
        f"{result['step']:,} steps, {result['tokens']:,} tokens, {result['epochs']:.3g} epochs, "
        f"{result['tokens_per_second']:,.0f} tokens/s; training loss {result['training_loss']:.4f}",
        title if result["metrics"] else "No exam: no documents were held out.",
        *(f"  {name:<22}{before.get(name, '')}{score:8.4f}" for name, score in result["metrics"].items()),
        f"Run: {given.workdir}",
    ]
    return Outcome(result, "\n".join(lines))


_FLAGS = (
    CONFIG,
    Flag("model", "a run or a published model to go on from, with its architecture and tokenizer"),
    CACHE_DIR,
)
PREPARE = Command(
    "build only the tokenizer and the token store",
    (*_FLAGS, Flag("shard", "i/n: tokenize only part i of the files, from 0; all n workers need the same --cache_dir")),
    _prepare,
    FIELDS,
)
PREVIEW = Command(
    "show rows as the model sees them, and realised rates",
    (Flag("rows", "rows to show", flags.DEFINE_integer, 5), *_FLAGS),
    _preview,
    FIELDS,
)
PRETRAIN = Command("train one model, or resume it", (WORKDIR, *_FLAGS), _pretrain, FIELDS)
