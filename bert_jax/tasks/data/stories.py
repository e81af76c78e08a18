"""The task of `builtin:stories`: are two sentences in order, swapped, or from stories on different topics?

The opening words give the order, and a model can learn that from these rows. Which of 128 stems share a topic is
what it must bring from pre-training.
"""

import random

from bert_jax.tasks.data.examples import Labelled
from bert_jax.text.stories import TOPICS, generate_stories

TRAIN_ROWS, EVAL_ROWS = 1500, 501
CLASSES = ("in_order", "swapped", "unrelated")


def story_pairs() -> tuple[list[Labelled], list[Labelled]]:
    """Training and evaluation rows. No story is in the corpus or gives two rows, and no two rows are alike."""
    corpus = set(generate_stories())
    stories = (story.split("\n") for story in generate_stories(seed=1) if story not in corpus)
    draw = random.Random(2).random
    rows: dict[frozenset[str], Labelled] = {}
    while len(rows) < TRAIN_ROWS + EVAL_ROWS:
        label, story = CLASSES[len(rows) % len(CLASSES)], next(stories)
        other = story if label != "unrelated" else next(one for one in stories if _topic(one) != _topic(story))
        at = int(draw() * (len(story) - 1))
        first, second = story[at], other[at + 1]
        if label == "swapped" or (label == "unrelated" and draw() < 0.5):
            first, second = second, first
        rows.setdefault(frozenset((first, second)), Labelled(first, second, label))
    examples = list(rows.values())
    return examples[:TRAIN_ROWS], examples[TRAIN_ROWS:]


def _topic(story: list[str]) -> int:
    """A story's first sentence ends with its thing, as `beans.` or `beanless.`"""
    thing = story[0].split()[-1].removesuffix("less.").removesuffix("s.")
    return next(index for index, (_, things) in enumerate(TOPICS) if thing in things.split())
