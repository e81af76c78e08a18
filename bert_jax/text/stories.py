"""`builtin:stories`: a synthetic corpus that a tiny model visibly learns, made for a vocabulary of 512.

A story keeps to one topic and one hero, which tells a true next sentence from a random one. Its six events come in
a fixed order, each with its own opening words, which tells a pair from the same pair swapped. Stems take several
endings, and the vocabulary is too small to hold every form, so that words split into pieces.
"""

import random
from collections.abc import Iterator, Sequence

STORIES = 20_000
HEROES = ("Ann", "Ben", "Eva", "Ian", "Joe", "Kim", "Lee", "Tom")
TOPICS = (  # verbs, then things
    ("plant pick water", "seed bean pea"),
    ("cook boil peel", "egg yam leek"),
    ("sail moor row", "boat raft ship"),
    ("paint clean seal", "wall door pot"),
    ("play strum record", "harp song lute"),
    ("print edit sign", "book page poem"),
    ("weld bolt melt", "pipe rod beam"),
    ("herd milk shear", "goat cow ram"),
    ("sew mend fold", "coat hat sock"),
    ("trawl hook land", "eel crab ray"),
    ("hunt track stalk", "bear boar hare"),
    ("climb scout walk", "hill peak rock"),
    ("kick roll head", "ball ring puck"),
    ("count mint earn", "coin bill cent"),
    ("saw sand stack", "log oak plank"),
    ("test heat filter", "oil salt acid"),
)
EVENTS = (
    ("First {hero} {verb}ed {thing}s.", "Once {hero} {verb}ed one {thing}."),
    ("Then {hero} kept {verb}ing.", "Then the {verb}er {other}ed."),
    ("Soon the {thing}s were {verb}ed.", "Soon {hero} was {verb}ing."),
    ("But no {thing} was {verb}ed.", "But the {verb}ers left."),
    ("So {hero} {verb}ed more {thing}s.", "So the {verb}er helped {hero}."),
    ("Now {hero} {verb}s {thing}s.", "Now {hero} is the {verb}er."),
)


def generate_stories() -> Iterator[str]:
    draw = random.Random(0).random  # the one method whose sequence Python promises to keep

    def choose(options: Sequence[str]) -> str:
        return options[int(draw() * len(options))]

    for _ in range(STORIES):
        verbs, things = (words.split() for words in TOPICS[int(draw() * len(TOPICS))])
        hero, thing = choose(HEROES), choose(things)
        yield "\n".join(
            choose(event).format(hero=hero, thing=thing, verb=choose(verbs), other=choose(verbs)) for event in EVENTS
        )
