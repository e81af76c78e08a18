"""`finetune` and `predict`."""

import json
import statistics
from typing import Any

from absl import flags

import bert_jax
from bert_jax.cli.command import CACHE_DIR, MODEL, WORKDIR, Command, Flag, Outcome, printable
from bert_jax.config.schema import TASK_SETTINGS
from bert_jax.console import say
from bert_jax.errors import UserError

_COLUMNS = (
    Flag("text_column", "the column of the texts, if it has no usual name", default=""),
    Flag("pair_column", "the column of the second texts", default=""),
)
_TASK = (
    Flag("data", "the task's folder, one file of which a part is held out, or tfds:NAME", default=""),
    Flag("train", "the training file, instead of --data", default=""),
    Flag("eval", "the evaluation file", default=""),
    *_COLUMNS,
    Flag("label_column", "the column of the labels, scores or tags", default=""),
    Flag("frozen", "train only a small head, on features that are computed once", flags.DEFINE_boolean, False),
    Flag("seeds", "how many times to train; scores are means", flags.DEFINE_integer, 1),
)


def _finetune(given: Any, settings: dict[str, Any], _: list[str]) -> Outcome:
    if not all(layer.strip().removeprefix("-").isdecimal() for layer in given.layers):
        raise UserError(f"--layers takes numbers, such as 8 or -1,-2, not {','.join(given.layers)}.")
    options = {flag.name: given[flag.name].value for flag in _TASK} | {"layers": tuple(map(int, given.layers))}
    result = bert_jax.finetune(given.model, given.task, given.workdir, given.cache_dir, settings=settings, **options)
    return Outcome(result, "\n".join([*_summary(result), f"Run: {given.workdir}"]))


def _summary(result: dict[str, Any]) -> list[str]:
    rows, cut_short, runs = result["rows"], result["cut_short"], result["runs"]
    lines = [
        f"{result['step']:,} steps, {result['epochs']:.3g} epochs of {rows['train']:,} rows, "
        f"{result['tokens_per_second']:,.0f} tokens/s",
        f"Texts cut short: {cut_short['train']:,} in training, {cut_short['eval']:,} in evaluation.",
    ]
    if not result["metrics"]:
        return [*lines, "No scores: the evaluation rows have no labels. Each seed's folder has its predictions."]
    lines.append(f"On {rows['eval']:,} evaluation rows{f', mean ± SD of {len(runs)} seeds' if runs[1:] else ''}:")
    for name, mean in result["metrics"].items():
        spread = f" ± {statistics.stdev(run['metrics'].get(name, 0.0) for run in runs):.4f}" if runs[1:] else ""
        lines.append(f"  {name:<26}{mean:8.4f}{spread}")
    if result["classes"]:
        lines.append("  precision  recall      f1  support")
    for name, row in result["classes"].items():
        lines.append(
            f"  {row['precision']:9.4f}{row['recall']:8.4f}{row['f1']:8.4f}{row['support']:9,.0f}  {printable(name)}"
        )
    return lines + [
        f"Seed {run['seed']} collapsed: it gives every row the same answer." for run in runs if run["collapsed"]
    ]


def _predict(given: Any, _: dict[str, Any], __: list[str]) -> Outcome:
    options = {name: given[name].value for name in ("text_column", "pair_column", "encoding", "cache_dir")}
    result = bert_jax.predict(given.model, given.data, given.out, **options)
    rows = result["predictions"]
    say(f"{len(rows):,} rows: {result['cut_short']:,} cut short, {result['unusable']:,} with no text.")
    lines = (json.dumps(row, ensure_ascii=False) for row in rows)
    return Outcome(result, f"Wrote {given.out}." if given.out else "\n".join(lines))


FINETUNE = Command(
    "train a model on labelled data, and score it",
    (
        MODEL,
        Flag("task", "classify, regress, tag, qa, or a preset such as sst2, stsb, wnut17 or squad", is_required=True),
        WORKDIR,
        *_TASK,
        Flag(
            "layers", "what a frozen head reads: 0 is the embeddings; by default the last four", flags.DEFINE_list, []
        ),
        CACHE_DIR,
    ),
    _finetune,
    TASK_SETTINGS,
)
PREDICT = Command(
    "label new rows with a fine-tuned model",
    (
        MODEL,
        Flag("data", "a file of rows, or of one text a line", is_required=True),
        Flag("out", "a .csv, .tsv or .jsonl file; by default, JSON Lines are printed"),
        *_COLUMNS,
        Flag("encoding", "of the file", default="utf-8"),
        CACHE_DIR,
    ),
    _predict,
)
