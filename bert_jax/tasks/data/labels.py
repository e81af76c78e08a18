"""The classes or entity types of a task, the same whatever the order of its rows."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any

from bert_jax.errors import UserError, suggest
from bert_jax.tasks.data.examples import Sentence
from bert_jax.tasks.data.source import count_rows

MAX_CLASSES = 10_000
NUMBER = re.compile(r"-?\d+(\.\d+)?")


def fold_label(label: str) -> str:
    """Case, character width and the way that an accent is encoded do not make another label."""
    return unicodedata.normalize("NFKC", label).casefold()


def labels_of(example: Any) -> list[str]:
    if isinstance(example, Sentence):
        return [entity.type for entity in example.entities or []]
    return [] if example.label is None else [example.label]


def settle_labels(
    train: list[Any], evaluation: list[Any], train_name: str, eval_name: str
) -> tuple[tuple[str, ...], list[Any], list[Any], list[str]]:
    """The sorted labels, both sets with one spelling of each, and notes."""
    counts = Counter(label for example in train for label in labels_of(example))
    unseen = {label for example in evaluation for label in labels_of(example)} - counts.keys()
    spellings = defaultdict(list)
    for label in sorted([*counts, *unseen], key=lambda label: (-counts[label], label)):
        spellings[fold_label(label)].append(label)
    labels = sorted(best for best, *_ in spellings.values() if best in counts)
    if all(map(NUMBER.fullmatch, labels)):
        labels.sort(key=float)
    _check_classes(labels, train, train_name)
    if new := [best for best, *_ in spellings.values() if best in unseen]:
        raise UserError(
            f"{eval_name} has the label {new[0]!r:.40}, which {train_name} lacks. Mend it, remove its rows, or train "
            f"on some. {suggest(new[0], labels[:20])}"
        )
    notes = [f"The labels {_quote(same)} count as one." for same in spellings.values() if len(same) > 1]
    if renamed := {other: best for best, *others in spellings.values() for other in others}:
        train, evaluation = ([_rename(example, renamed) for example in part] for part in (train, evaluation))
    if rare := [label for label in labels if counts[label] == 1 and len(spellings[fold_label(label)]) == 1]:
        notes.append(f"{train_name}: these labels occur only once, and may be slips: {_quote(rare)}.")
    return tuple(labels), train, evaluation, notes


def _check_classes(labels: list[str], train: list[Any], name: str) -> None:
    if isinstance(train[0], Sentence):
        if not labels:
            raise UserError(f"{name} marks no entity. Name the column of tags or entities with --label_column.")
    elif len(labels) == 1:
        raise UserError(
            f"{name}: every row has the label {labels[0]!r:.40}, so there is nothing to learn. "
            "Add rows of another class, or name another column with --label_column."
        )
    fractions = len(labels) > 20 and all(map(NUMBER.fullmatch, labels)) and any("." in label for label in labels)
    is_sparse = not isinstance(train[0], Sentence) and len(labels) > max(20, len(train) / 2)
    if len(labels) > MAX_CLASSES or is_sparse or fractions:
        raise UserError(
            f"{name} has {len(labels):,} different labels in {count_rows(len(train))} ({_quote(labels)}), which do not "
            "look like classes. Name another column with --label_column, or use --task=regress for scores."
        )


def _rename(example: Any, renamed: dict[str, str]) -> Any:
    if not labels_of(example):
        return example
    if isinstance(example, Sentence):
        entities = [entity._replace(type=renamed.get(entity.type, entity.type)) for entity in example.entities or []]
        return example._replace(entities=entities)
    return example._replace(label=renamed.get(example.label, example.label))


def _quote(labels: list[str]) -> str:
    return ", ".join(f"{label!r:.40}" for label in labels[:5]) + ", ..." * (len(labels) > 5)
