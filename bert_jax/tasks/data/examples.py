"""One example of each kind of task. Its last field is what a model should predict, or None where that is hidden."""

from typing import NamedTuple


class Labelled(NamedTuple):
    text: str
    pair: str | None
    label: str | float | None  # a class or a score


class Entity(NamedTuple):
    start: int  # in characters
    end: int  # exclusive
    type: str


class Sentence(NamedTuple):
    text: str
    words: list[tuple[int, int]] | None  # their spans, if the file gave words: `text` is then those joined by spaces
    entities: list[Entity] | None  # in order, and none overlaps another


class Question(NamedTuple):
    id: str
    question: str
    context: str
    answers: list[tuple[int, str]] | None  # (start, text); empty if the context holds no answer


Example = Labelled | Sentence | Question


def content(example: Example) -> tuple[str, ...]:
    """The texts that a model is shown."""
    if isinstance(example, Question):
        return example.context, example.question
    return (example.text, example.pair) if isinstance(example, Labelled) and example.pair else (example.text,)
