"""The task of `builtin:stories`: are two sentences of a story neighbours in order, swapped neighbours, or apart?

There are few training rows on purpose. With three times as many, a toy model learns the order of events from them
alone, and every kind of pre-training scores about the same.
"""

import itertools
import random

from bert_jax.tasks.data.examples import Labelled
from bert_jax.text.stories import EVENTS, generate_stories

TRAIN_ROWS, EVAL_ROWS = 150, 501
CLASSES = ("in_order", "swapped", "apart")


def story_pairs() -> tuple[list[Labelled], list[Labelled]]:
    """Training and evaluation rows. No story is in the corpus or gives two rows, and no two rows are alike."""
    places: dict[str, list[tuple[int, int]]] = {label: [] for label in CLASSES}
    for first, second in itertools.permutations(range(len(EVENTS)), 2):
        places[{1: "in_order", -1: "swapped"}.get(second - first, "apart")].append((first, second))
    corpus = set(generate_stories())
    stories = (story.split("\n") for story in generate_stories(seed=1) if story not in corpus)
    draw = random.Random(2).random
    rows: dict[frozenset[str], Labelled] = {}
    while len(rows) < TRAIN_ROWS + EVAL_ROWS:
        label, story = CLASSES[len(rows) % len(CLASSES)], next(stories)
        first, second = places[label][int(draw() * len(places[label]))]
        rows.setdefault(frozenset((story[first], story[second])), Labelled(story[first], story[second], label))
    examples = list(rows.values())
    return examples[:TRAIN_ROWS], examples[TRAIN_ROWS:]
