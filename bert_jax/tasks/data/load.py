"""A task's files as checked examples to train and evaluate on, and new rows to predict."""

import hashlib
import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from bert_jax.errors import UserError
from bert_jax.tasks.data.examples import Labelled, Question, Sentence, content
from bert_jax.tasks.data.folders import check_file, find_data, find_splits
from bert_jax.tasks.data.labelled import read_labelled
from bert_jax.tasks.data.labels import settle_labels
from bert_jax.tasks.data.presets import find_preset
from bert_jax.tasks.data.questions import read_questions
from bert_jax.tasks.data.source import Files, Source, count_rows
from bert_jax.tasks.data.split import hold_out
from bert_jax.tasks.data.stories import story_pairs
from bert_jax.tasks.data.tagged import read_tagged

__all__ = ["Dataset", "Files", "find_data", "hold_out", "load_dataset", "read_new"]

HELD_SHARE = 0.2  # of the rows, where there is no evaluation file
HELD_SHARE_OF_MANY, MANY_ROWS = 0.1, 10_000


@dataclass(frozen=True)
class Dataset:
    kind: str
    metric: str  # the headline score
    train: list[Any]
    eval: list[Any]  # either all have labels, or none has
    labels: tuple[str, ...]  # the classes, or the entity types
    notes: list[str]  # for the user: what was left out, changed or held out
    fingerprint: str  # of the examples, wherever and however they were stored
    unusable_train: int = 0  # rows that were left out
    unusable_eval: int = 0
    repeated: int = 0  # evaluation rows that are also training rows


def load_dataset(files: Files) -> Dataset:
    preset = find_preset(files.task)
    if files.task == "stories" and not (files.data or files.train or files.eval):
        return _finish(files, *story_pairs(), [], [], [])
    train_names, eval_names, notes = find_splits(files)
    train_sources = [Source(name, files, "train") for name in train_names]
    eval_sources = [Source(name, files, "eval") for name in eval_names]
    train = _read_labelled(preset.kind, train_sources, [])
    evaluation = _read_labelled(preset.kind, eval_sources, train) if eval_sources else []
    notes += [note for source in train_sources + eval_sources for note in source.notes()]
    return _finish(files, train, evaluation, train_sources, eval_sources, notes)


def read_new(kind: str, path: str, files: Files, insisted: Collection[str] = ()) -> list[Any]:
    """An example for each row of `path`, or None where it has no text. `files` is what the model was trained on.

    A column of `files` that the new rows lack is looked for by its usual names, unless its field is `insisted` on.
    """
    check_file(path, "--data")
    return [example for _, example in _read(kind, Source(path, files, "new", insisted))]


def _read(kind: str, source: Source) -> Iterator[tuple[int | str, Any]]:
    if kind == "tag":
        return read_tagged(source)
    return read_questions(source) if kind == "qa" else read_labelled(source, kind)


def _read_labelled(kind: str, sources: list[Source], train: list[Any]) -> list[Any]:
    """The rows that have labels. Evaluation rows, which come with `train`, may all lack them."""
    rows = [(source, place, example) for source in sources for place, example in _read(kind, source) if example]
    if train and rows and _is_hidden([example[-1] for _, _, example in rows], train):
        return [example._replace(**{example._fields[-1]: None}) for _, _, example in rows]
    for source, place, example in rows:
        if example[-1] is None:
            source.leave_out(place, "having no label")
    if examples := [example for _, _, example in rows if example[-1] is not None]:
        return examples
    remedy = "Name the labels' column with --label_column." if rows else "Name a file that has some."
    raise UserError(" ".join([f"{sources[0].name} has no labelled rows.", *sources[0].notes(), remedy]))


def _is_hidden(labels: list[Any], train: list[Any]) -> bool:
    """Test sets hide their labels as nothing, as -1, as no entity anywhere, or as no answer to any question."""
    if isinstance(train[0], Sentence):
        return not any(labels)
    blanks = [[]] if isinstance(train[0], Question) else ["-1", -1.0]
    given = [label for label in labels if label is not None]
    if not all(label in blanks for label in given):
        return False
    return not given or not any(example[-1] in blanks for example in train)


def _finish(
    files: Files,
    train: list[Any],
    evaluation: list[Any],
    train_sources: list[Source],
    eval_sources: list[Source],
    notes: list[str],
) -> Dataset:
    preset = find_preset(files.task)
    train_name, eval_name = (sources[0].name if sources else files.task for sources in (train_sources, eval_sources))
    if evaluation and len(content(train[0])) != len(content(evaluation[0])):
        raise UserError(
            f"Of {train_name} and {eval_name}, only one has pairs of texts. "
            "Give both the same columns, or name them with --text_column and --pair_column."
        )
    labels: tuple[str, ...] = ()
    if preset.kind in ("classify", "tag"):
        labels, train, evaluation, remarks = settle_labels(train, evaluation, train_name, eval_name)
        notes = notes + remarks
    elif isinstance(train[0], Labelled) and len({example.label for example in train}) == 1:
        raise UserError(f"{train_name}: every row has the score {train[0].label}. Name another --label_column.")
    if not evaluation:
        train, evaluation = hold_out(train, HELD_SHARE if len(train) < MANY_ROWS else HELD_SHARE_OF_MANY)
        if not evaluation:
            raise UserError(f"{train_name} has too few different texts to hold some out. Add rows, or give --eval.")
        total = count_rows(len(train) + len(evaluation))
        notes = [*notes, f"With no evaluation file, {len(evaluation):,} of the {total} of {train_name} are held out."]
    if evaluation[0][-1] is None:
        notes = [*notes, f"{eval_name} has no labels, so it gets no score. If it should, check --label_column."]
    seen = set(map(content, train))
    if repeated := sum(content(example) in seen for example in evaluation):
        share = f"{repeated:,} of its {count_rows(len(evaluation))}"
        notes = [*notes, f"{eval_name} shares {share} with the training set. They are kept, and flatter the score."]
    fingerprint = hashlib.sha256(json.dumps([preset.kind, train, evaluation]).encode()).hexdigest()[:16]
    unusable_train, unusable_eval = (
        sum(source.left_out for source in sources) for sources in (train_sources, eval_sources)
    )
    return Dataset(
        preset.kind,
        preset.metric,
        train,
        evaluation,
        labels,
        notes,
        fingerprint,
        unusable_train,
        unusable_eval,
        repeated,
    )
