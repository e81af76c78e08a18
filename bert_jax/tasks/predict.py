"""The `predict` command."""

import csv
import io
import json
import os
from collections.abc import Sequence
from typing import Any

from etils import epath

from bert_jax.errors import UserError
from bert_jax.files import PathLike, inert, to_path, write_whole
from bert_jax.pretrained.load import load_model
from bert_jax.pretrained.model import Model
from bert_jax.tasks.data.examples import Labelled, Question, Sentence, content
from bert_jax.tasks.data.load import Files, read_new
from bert_jax.tasks.kinds import answer, make_sheet
from bert_jax.tasks.sheet import Prediction
from bert_jax.training.hosts import once

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": ""}
_ROWS_AT_ONCE = 100_000  # bounds the memory of tokens and logits


def predict(
    model: PathLike | Model,
    data: PathLike | Sequence[Any],
    out: PathLike | None = None,
    cache_dir: PathLike | None = None,
    **columns: str,
) -> dict[str, Any]:
    """`predictions` has one item for each row, in order: an empty one where the row has no text.

    `data` is a file, or a list of texts, of (text, pair) or of (question, context). `columns` are `text_column`,
    `pair_column` and `encoding`, where they are not those of the training file.
    """
    target, source = (to_path(path) if path and isinstance(path, str | os.PathLike) else None for path in (out, data))
    if target and (target.suffix.lower() not in _DELIMITERS or target == source):
        raise UserError(f"--out={out} must end in {', '.join(_DELIMITERS)}, and must not be the --data file.")
    model = load_model(model, cache_dir=cache_dir)
    if not model.head:
        raise UserError(f"{model.name} has no head for a task. Train one with `finetune`, or use `fill-mask`.")
    kind, wants_pairs = model.head.kind, model.usage.get("pairs")  # None if a published model does not say
    if isinstance(data, str | os.PathLike):
        rows = _read_file(model, kind, os.fspath(data), columns)
    else:
        rows = [_example(kind, item) for item in data]
    examples = [row for row in rows if row]
    are_pairs = {len(content(example)) > 1 for example in examples}
    if wants_pairs is not None and are_pairs - {wants_pairs}:
        shape = "pairs of texts" if wants_pairs else "single texts"
        raise UserError(f"{model.name} was trained on {shape}. Give it those; see --text_column and --pair_column.")
    if len(are_pairs) > 1:
        raise UserError("Some rows are single texts and others are pairs. Give only those that the model was made for.")

    length = model.usage.get("length") or min(384 if kind == "qa" else 512, model.longest_text)
    answers, cut_short = [], 0
    for start in range(0, len(examples), _ROWS_AT_ONCE):
        sheet = make_sheet(examples[start : start + _ROWS_AT_ONCE], model, length)
        answers += answer(sheet, model, model.usage.get("threshold"))
        cut_short += sheet.cut_short
    in_order = iter(with_texts(examples, answers))
    predictions = [next(in_order) if row else {} for row in rows]
    if target:
        once(write_predictions, target, predictions)
    return {"predictions": predictions, "cut_short": cut_short, "unusable": len(rows) - len(examples)}


def with_texts(examples: list[Any], predictions: list[Prediction]) -> list[Prediction]:
    """Each prediction after what identifies its row."""
    return [
        {name: x for name in ("id", "question", "text", "pair") if (x := getattr(example, name, None))} | prediction
        for example, prediction in zip(examples, predictions, strict=True)
    ]


def _read_file(model: Model, kind: str, path: str, columns: dict[str, str]) -> list[Any]:
    """As the training file was read, but for the columns that are given."""
    trained_on = dict(model.record.get("task") or {"task": kind})
    wants_pairs = trained_on.pop("pairs", model.usage.get("pairs"))
    if wants_pairs and not trained_on.get("pair_column"):
        trained_on["pair_column"] = "pair"  # so that each line of plain text is split in two
    given = {name: value for name, value in columns.items() if value}
    rows = read_new(kind, path, Files(**trained_on | {"encoding": "utf-8"} | given), given)
    if wants_pairs is None and all(_is_joined_pair(row) for row in rows if row):
        return [row and _example(kind, row.text.split("\t")) for row in rows]  # a published model of pairs
    return rows


def _is_joined_pair(example: Any) -> bool:
    return isinstance(example, Labelled) and not example.pair and example.text.count("\t") == 1


def _example(kind: str, item: Any) -> Any:
    texts = list(item) if isinstance(item, tuple | list) else [item]
    if len(texts) not in {"qa": (2,), "tag": (1,)}.get(kind, (1, 2)) or not all(isinstance(x, str) for x in texts):
        shape = {"qa": "a (question, context)", "tag": "a text"}.get(kind, "a text or a (text, pair)")
        raise UserError(f"Each row must be {shape}, not {item!r:.60}.")
    if not texts[0].strip():
        return None
    if kind == "qa":
        return Question("", texts[0], texts[1], None)
    if kind == "tag":
        return Sentence(texts[0], None, None)
    if len(texts) == 1:
        return Labelled(texts[0], None, None)
    return Labelled(texts[0], texts[1], None) if texts[1].strip() else None  # as in a file, half a pair is no row


def write_predictions(path: epath.Path, predictions: list[Prediction]) -> None:
    if not (delimiter := _DELIMITERS[path.suffix.lower()]):
        return write_whole(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in predictions))
    text = io.StringIO()
    table = csv.DictWriter(text, dict.fromkeys(name for row in predictions for name in row), delimiter=delimiter)
    table.writeheader()
    for row in predictions:
        cells = {
            name: json.dumps(x, ensure_ascii=False) if isinstance(x, list | dict) else x for name, x in row.items()
        }
        table.writerow({name: inert(cell) for name, cell in cells.items()})
    return write_whole(path, text.getvalue())
